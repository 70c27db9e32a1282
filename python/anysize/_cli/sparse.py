"""`anysize sparse`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from anysize import _core
from anysize._cli.flags import TransposeA, TransposeB, flag, output_flag, writing_to
from anysize._cli.jobs import Outcome, job_command
from anysize._errors import InvalidInput
from anysize._job import Job, Report

if TYPE_CHECKING:
    from anysize.sparse._product import Multiplication

app = typer.Typer()


def _filter(name: str, text: str, metavar: str | None = None) -> Any:
    return flag(text, name, metavar=metavar, panel="Entries to keep")


Left = Annotated[
    Path, typer.Argument(metavar="A", help="An .mtx, .npz, .mat, .rb, .smat, LibSVM or edge file.")
]
Right = Annotated[Path | None, typer.Argument(metavar="B", help="Likewise; by default A.")]
Mask = Annotated[Path | None, _filter("--mask", "Only those that this matrix stores.", "FILE")]
Complement = Annotated[bool, _filter("--complement", "Only those that the mask does not store.")]
Threshold = Annotated[float | None, _filter("--threshold", "Only magnitudes from X up.", "X")]
TopK = Annotated[int | None, _filter("--top-k", "Only the K largest of each row.", "K")]
Semiring = Annotated[
    str, typer.Option(metavar="NAME", help="plus-times, min-plus, max-times or or-and.")
]
Reproducible = Annotated[
    bool, typer.Option("--reproducible", help="The same bits in every run and under every split.")
]


def _outcome(product: "Multiplication", report: Report, names: list[str]) -> Outcome:
    def describe(shape: tuple[int, int], entries: str) -> str:
        return f"{shape[0]:,} x {shape[1]:,}, {entries} entries"

    facts = [
        (letter, f"{name}: {describe(operand.shape, f'{operand.matrix.columns.size:,}')}")
        for letter, operand, name in zip("AB", (product.a, product.b), names, strict=True)
    ]
    form = (
        "{entries:,}"
        if "entries" in report.counts
        else "{entries_at_least:,} to {entries_at_most:,}"
    )
    size = describe(product.shape, form.format(**report.counts))
    facts.append(("C", size))
    if "products" in report.counts:
        facts.append(("Products", f"{report.counts['products']:,}"))
    return Outcome(report, facts)


def _names(a: object, b: object, transpose_a: bool, transpose_b: bool) -> list[str]:
    return [f"{a}{', transposed' * transpose_a}", f"{b}{', transposed' * transpose_b}"]


@job_command(app)
def multiply(
    job: Job,
    a: Left,
    b: Right = None,
    output: Annotated[
        Path | None,
        output_flag("C", "The product: .mtx, .mtx.gz or .npz."),
    ] = None,
    transpose_a: TransposeA = False,
    transpose_b: TransposeB = False,
    mask: Mask = None,
    complement: Complement = False,
    threshold: Threshold = None,
    top_k: TopK = None,
    semiring: Semiring = "plus-times",
    reproducible: Reproducible = False,
    only_count: Annotated[
        bool, typer.Option("--count", help="Only count C's entries, and write nothing.")
    ] = False,
    plot: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Draw the patterns of A, B and C.")
    ] = None,
) -> Outcome:
    """Multiply A by B, and stream the product to a file."""
    from anysize.sparse._product import Multiplication
    from anysize.sparse._rules import make_rules

    if only_count:
        if output or plot:
            raise InvalidInput("--count writes nothing. Leave out either it, or -o and --plot.")
        filters = mask, complement, threshold, top_k
        return count(job, a, b, transpose_a, transpose_b, *filters, semiring, reproducible)
    rules = make_rules(mask, complement, top_k, threshold, semiring, reproducible)
    job = writing_to(output, job)
    if output:
        writer = _core.CsrWriter(output)
    if plot:
        from anysize._pictures import PictureFile

        picture = PictureFile(plot)
    product = Multiplication(a, b, job, transpose_a, transpose_b, rules=rules)

    if job.plan_only:
        report = product.plan_stream(writer if output else None)
    elif plot and output and job.leads:
        from anysize.sparse._plot import SIDE, patterns

        names = [*_names(a.name, (b or a).name, transpose_a, transpose_b), output.name]
        titles = [f"{letter}: {name}" for letter, name in zip("ABC", names, strict=True)]
        writer.count_pattern(SIDE)
        report = product.stream(writer)
        plot = plot if picture.try_to_save(lambda: patterns(product, writer, titles, job)) else None
    else:
        report = product.stream(writer)
    outcome = _outcome(product, report, _names(a, b or a, transpose_a, transpose_b))
    if not job.plan_only:
        outcome.facts.append(("Written", f"{output}{f', {plot}' * bool(plot)}"))
    return outcome


@job_command(app)
def count(
    job: Job,
    a: Left,
    b: Right = None,
    transpose_a: TransposeA = False,
    transpose_b: TransposeB = False,
    mask: Mask = None,
    complement: Complement = False,
    threshold: Threshold = None,
    top_k: TopK = None,
    semiring: Semiring = "plus-times",
    reproducible: Reproducible = False,
) -> Outcome:
    """Count the entries of A times B, without storing them."""
    from anysize.sparse._product import Multiplication
    from anysize.sparse._rules import make_rules

    rules = make_rules(mask, complement, top_k, threshold, semiring, reproducible)
    product = Multiplication(a, b, job, transpose_a, transpose_b, rules=rules)
    report = product.plan_stream(None) if job.plan_only else product.count()
    return _outcome(product, report, _names(a, b or a, transpose_a, transpose_b))
