"""`anysize sparse`."""

from pathlib import Path
from typing import Annotated

import typer

from anysize import _core
from anysize._cli.jobs import Outcome, job_command, required_output
from anysize._job import Job

app = typer.Typer(help="Products of sparse matrices.")


@job_command(app)
def multiply(
    job: Job,
    a: Annotated[Path, typer.Argument(metavar="A", help="An .mtx, .mtx.gz or SciPy .npz file.")],
    b: Annotated[Path | None, typer.Argument(metavar="B", help="Likewise; by default A.")] = None,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", metavar="C", help="The product: .mtx, .mtx.gz or .npz."),
    ] = None,
    transpose_a: Annotated[bool, typer.Option("--transpose-a", help="Transpose A.")] = False,
    transpose_b: Annotated[bool, typer.Option("--transpose-b", help="Transpose B.")] = False,
    plot: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Draw the patterns of A, B and C.")
    ] = None,
) -> Outcome:
    """Multiply A by B, and stream the product to a file."""
    from anysize.sparse._product import Product

    if output:
        job = job.beside(output)
    if output or not job.plan_only:
        writer = _core.CsrWriter(required_output(output))
    if plot:
        from anysize._pictures import PictureFile

        picture = PictureFile(plot)
    product = Product(a, b, job, transpose_a, transpose_b)
    notes = [", transposed" * transpose_a, ", transposed" * transpose_b, ""]
    paths = [a, b or a, output or Path("C")]

    if job.plan_only:
        report = product.plan_stream(writer if output else None)
        entries = "{entries_at_least:,} to {entries_at_most:,}".format(**report.counts)
    else:
        if plot:
            from anysize.sparse._plot import stream_and_draw

            titles = [f"{x}: {p.name}{n}" for x, p, n in zip("ABC", paths, notes, strict=True)]
            report = stream_and_draw(product, writer, picture, titles, job)
        else:
            report = product.stream(writer)
        entries = f"{report.counts['entries']:,}"

    def describe(shape: tuple[int, int], count: str) -> str:
        return f"{shape[0]:,} x {shape[1]:,}, {count} entries"

    facts = [
        (name, f"{path}{note}: {describe(operand.shape, f'{operand.matrix.columns.size:,}')}")
        for name, operand, path, note in zip(
            "AB", (product.a, product.b), paths, notes, strict=False
        )
    ]
    facts.append(("C", (f"{output}: " if output else "") + describe(product.shape, entries)))
    if "products" in report.counts:
        facts.append(("Products", f"{report.counts['products']:,}"))
    if plot and not job.plan_only:
        facts.append(("Picture", str(plot)))
    return Outcome(report, facts)
