"""A command's folder of results, which is created only once there are some."""

from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from anysize import _core
from anysize._errors import InvalidInput
from anysize._job import Job
from anysize._pictures import PictureFile
from anysize._tensors import to_tensor
from anysize.dense._files.write import MatrixFile
from anysize.dense._storage import fill_from


class ResultFolder:
    def __init__(self, path: Path | None, job: Job) -> None:
        self._path, self.job = path or Path(), job
        if path is not None:
            nearest = next(folder for folder in (path, *path.absolute().parents) if folder.exists())
            if not nearest.is_dir():
                raise InvalidInput(f"'{nearest}' is a file. Name a folder for the results.")
            _core.OutputFile(nearest / "results.npy")  # fails at once if it cannot be written
            self.job = job.beside(nearest / "results.npy")

    def write(self, results: dict[str, Any], name: str, figure: Figure) -> list[tuple[str, str]]:
        """Earlier results are replaced only after all the new ones are on the disk."""
        self._path.mkdir(parents=True, exist_ok=True)
        picture = PictureFile(self._path / f"{name}.png")
        files = {key: MatrixFile(self._path / f"{key}.npy") for key in results}
        for key, result in results.items():
            fill_from(files[key], to_tensor(result, key, self.job), self.job)
        picture.save(figure)
        for file in files.values():
            file.commit()
        return [
            ("Results", f"{self._path}: {', '.join(f'{key}.npy' for key in results)}, {name}.png")
        ]
