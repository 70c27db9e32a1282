"""A call of the dense engine, whose operands may be files."""

from typing import Any

from anysize import _call, _core
from anysize._job import is_path, to_path
from anysize._tensors import ArrayBase, to_tensor
from anysize.dense._files.read import read


class Call(_call.Call):
    def tensor(self, value: Any, name: str, *, as_points: bool = False) -> _core.Tensor:
        """A path is read. With `as_points`, a format whose points are columns is transposed."""
        if isinstance(value, ArrayBase):
            return value._tensor
        if is_path(value):
            value = read([[to_path(value, name)]], self.job, "format" if as_points else None)[0]
        return to_tensor(value, name, self.job)
