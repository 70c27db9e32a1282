"""A command's folder of arrays, with their picture."""

from pathlib import Path
from typing import Any

from anysize._job import Job
from anysize._outputs import ResultFolder
from anysize._pictures import Draw, drawn
from anysize._tensors import to_tensor
from anysize.dense._files.write import MatrixFile
from anysize.dense._storage import fill_from


class ArrayFolder(ResultFolder):
    def __init__(self, path: Path, arrays: list[str], picture: str) -> None:
        self._names, self._picture = [f"{name}.npy" for name in arrays], f"{picture}.png"
        super().__init__(path, [*self._names, self._picture])

    def leftovers(self) -> list[Path]:
        return list(self.target.glob(self._picture))

    def write(self, arrays: list[Any], draw: Draw, job: Job) -> tuple[str, str]:
        """Gives a line for the summary."""
        tensors = [to_tensor(array, "A result", job) for array in arrays]
        with self.staging(sum(getattr(array, "nbytes", 8) for array in arrays)) as staging:
            for name, tensor in zip(self._names, tensors, strict=True):
                file = MatrixFile(staging / name)
                fill_from(file, tensor, job)
                file.commit()
            is_drawn = self.add_picture(staging / self._picture, lambda: drawn(draw, ".png")[1])
            self.publish(staging)
        return "Written", f"{self.path}: {', '.join(self._names + [self._picture] * is_drawn)}"
