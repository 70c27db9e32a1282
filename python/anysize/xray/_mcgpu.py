"""MC-GPU's files."""

from anysize import _core

read_input = _core.xray_read_input
read_material = _core.xray_read_material
read_spectrum = _core.xray_read_spectrum
write_material = _core.xray_write_material
