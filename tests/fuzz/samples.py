"""Small valid files of every format that is read."""

import gzip
import io
import json
import struct
import tarfile
import zipfile
from typing import Any

import numpy as np
import scipy.io
import scipy.sparse
import tifffile
from PIL import Image

from anysize._io.streams import compressed

MATRIX = np.array([[1.5, 0, 2], [0, 0, -3], [4, 5, 0], [0, 6, 7]])
IMAGES = np.arange(1, 3 * 16 * 16 + 1, dtype=np.uint16).reshape(3, 16, 16)
MEMBER_END = b"\n--\n"


def gz(content: bytes) -> bytes:
    return gzip.compress(content, mtime=0)


def lz4(content: bytes) -> bytes:
    return compressed(".lz4", content) + compressed(".lz4", b"")


def npy(array: Any) -> bytes:
    np.save(file := io.BytesIO(), array)
    return file.getvalue()


def npz(layout: str) -> bytes:
    scipy.sparse.save_npz(file := io.BytesIO(), scipy.sparse.coo_array(MATRIX).asformat(layout))
    return file.getvalue()


def members(layout: str) -> bytes:
    """The arrays of an .npz file, as `builders.archive` takes them."""
    arrays = np.load(io.BytesIO(npz(layout)))
    return MEMBER_END.join(f"{name}\n".encode() + npy(arrays[name]) for name in arrays)


def mat(fields: dict[str, Any], **how: Any) -> bytes:
    scipy.io.savemat(file := io.BytesIO(), fields, **how)
    return file.getvalue()


def zipped(members: dict[str, bytes]) -> bytes:
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        for name, content in members.items():
            archive.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED)
    return file.getvalue()


def tarred(members: dict[str, bytes]) -> bytes:
    with tarfile.open(fileobj=(file := io.BytesIO()), mode="w") as archive:
        for name, content in members.items():
            info = tarfile.TarInfo(name)
            info.size = len(content)
            archive.addfile(info, io.BytesIO(content))
    return file.getvalue()


def tiff(images: Any, **how: Any) -> bytes:
    tifffile.imwrite(file := io.BytesIO(), images, photometric="minisblack", **how)
    return file.getvalue()


def lzw_tiff() -> bytes:
    Image.fromarray(IMAGES[0]).save(file := io.BytesIO(), "TIFF", compression="tiff_lzw")
    return file.getvalue()


def smat(has_rows: bool) -> bytes:
    header = struct.pack("<4i", 231 if has_rows else 331, 3, 2, 3)
    rows = struct.pack("<3i", 0, 2, 1) * has_rows
    return header + struct.pack("<3i", 0, 2, 3) + rows + struct.pack("<3f", 1, 2, 3)


def as_json(value: Any) -> bytes:
    return json.dumps(value).encode()


MARKET = [
    b"%%MatrixMarket matrix " + text
    for text in (
        b"coordinate real general\n% a comment\n3 4 3\n1 1 1.5\n3 4 -2D+1\r\n1 1 +4 % again\n",
        b"coordinate complex hermitian\n3 3 3\n1 1 1 0\n3 1 2 -1\n2 3 1e-3 7\n",
        b"coordinate pattern symmetric\n\n4 4 2\n2 1\n4.0 3e0\n",
        b"coordinate integer skew-symmetric\n2 2 1\n2 1 5\n",
        b"array real general\n2 2\n1\n0\n3\n4\n",
        b"array complex skew-symmetric\n3 3\n1 2\n3 4\n0 0\n",
    )
]
BOEING = [
    b"t\n3 1 1 1\nrsa 2 2 3 0\n(3I1) (3I1) (1P,3D8.1)\n134\n122\n 1.0D+00-2.0D+00 3.0-001\n",
    b"t\n3 1 1 1\nise 3 2 4 6\n(3I2) (4I2) (6I2)\n 1 3 5\n 1 2 2 3\n 1 2 3 4 5 6\n",
]
EDGES = [
    b"# Undirected graph\n# Nodes: 3 Edges: 2\n0 1 {}\n2 1 {'weight': 2}\n",
    b"% bip\n1,3,.5\n",
]
LIBSVM = [b"1 1:0.5 3:2e1\n-1 2:1\n", b"# about\n1,2 qid:3 4:1 0:inf # note\n+1\n"]
TABLES = [
    b"1,2.5,3\n4,5,6e-1\n",
    b'\xef\xbb\xbfTitle\r\n"";"a";"b"\r\n"x";1,5;2\r\n"y";3,25;4\r\n;;\r\n',
    b"# about\na\tb\n1\t2\n3\tnan\n",
    b'"a" "b"\n"1" 0.5 2\n"2" 3 4\n',
]
FMAT = struct.pack("<4i", 130, 4, 3, 0) + MATRIX.astype("<f4").tobytes("F")
IDX = struct.pack(">HBB3I", 0, 0x0B, 3, 2, 2, 2) + bytes(16)
VARIABLES = {"x": MATRIX, "y": np.arange(3, dtype=np.int16), "note": "text"}

NIKON = b"""[XTekCT]
Name=a
InputSeparator=_
InputFolderName=
Units=mm
VoxelsX=8
VoxelsY=8
VoxelsZ=8
VoxelSizeX=1
VoxelSizeY=1
VoxelSizeZ=1
SrcToObject=200
SrcToDetector=400
DetectorPixelsX=16
DetectorPixelsY=16
DetectorPixelSizeX=2
DetectorPixelSizeY=2
DetectorOffsetX=0
CentreOfRotationTop=0.5
ObjectRoll=0
WhiteLevel=6000
Projections=3
InitialAngle=0
AngularStep=120
"""
SKYSCAN = b"""[System]
Camera Pixel Size (um)=1000
[Acquisition]
Filename Prefix=a_
Number Of Files=3
Number Of Rows=16
Number of Columns=16
Camera binning=2x2
Optical Axis (line)=8
Object to Source (mm)=200
Camera to Source (mm)=400
Image Pixel Size (um)=1000
Depth (bits)=16
Scanning Trajectory=ROUND
Rotation Step (deg)=120
Rotation Direction=CC
"""
ANGLES = b"Projection\tAngle\n1:\t0.0\n2; 120.5\n3 240 12.5\n"
_GRIDS = {"nVoxel": [8, 8, 8], "dVoxel": 1, "nDetector": [16, 16], "sDetector": [32, 32]}
GEOMETRIES = [
    as_json(_GRIDS | {"version": 1, "DSO": 200, "DSD": [400, 401, 402], "angles": [0, 2, 4.1]}),
    as_json(_GRIDS | {"mode": "parallel", "angles": [[0, 0.1, 0.2]] * 3, "offOrigin": [0, 1, 2]}),
]

# These are in the words of `builders.hdf5`.
HDF5_MATRICES = [
    b"array x f8 4x3 plain\narray g/y i2 3 gzip\nlink z /x\n",
    b"array x >f4 3x4 gzip MATLAB_class=single\narray s u2 4x4 plain MATLAB_class=char\n",
]
HDF5_SCANS = [
    b"""array exchange/data u2 3x4x4 gzip axes=theta:y:x
array exchange/data_white u2 2x4x4 plain
array exchange/data_dark u2 4x4 empty
array exchange/theta f8 3 plain units=deg
array measurement/instrument/detector/actual_pixel_size_x f4 1 plain units=um
""",
    b"""array frames u2 6x4x4 plain
virtual entry/instrument/detector/data /frames
array entry/instrument/detector/image_key i4 6 plain
array entry/instrument/detector/x_pixel_size f8 1 gzip units=m
array entry/sample/rotation_angle f8 6 plain units=rad
link entry/data/data /entry/instrument/detector/data
external entry/more /frames
""",
]
HDF5_PROBE = b"array chanMap0ind f8 3x1 plain\narray xcoords f8 3 gzip\narray ycoords f8 3 plain\n"

CHANNEL_MAP = {"chanMap": [1, 2, 3], "xcoords": [0, 0, 8], "ycoords": [0, 20, 40], "n_chan": 4}
_CONTACTS = {
    "si_units": "um",
    "contact_positions": [[0, 0, 1], [0, 20, 1]],
    "device_channel_indices": [1, -1],
    "shank_ids": ["a", "b"],
    "contact_sides": ["front", None],
}
JSON_PROBES = [
    as_json({"probes": [_CONTACTS]}),
    as_json(CHANNEL_MAP | {"kcoords": [0, 0, 1], "connected": [1, 0, 1]}),
]
PRB = [
    b"channel_groups = {0: {'channels': [0, 1], 'geometry': {0: (0, 0), 1: [0, 20.5]}}}\n",
    b"""import numpy as np
total_nb_channels = 2 ** 3
def place(i, pitch=20):
    if i % 2 and not i > 9: return (-pitch, i // 2 * pitch)
    return (0, i * np.pi) if i in [0, 2] else (1, max(i, 3))
groups = {}
for k, name in enumerate(('a', 'b')):
    own = list(range(4 * k, 4 * k + 4))[::-1]
    own += []
    del own[0]
    own.append(4 * k + 3)
    groups[name] = dict(channels=sorted(own), geometry={c: place(c) for c in own if c >= 0})
    continue
channel_groups = groups
""",
]
_META = b"""fileSizeBytes=128
imSampRate=30000.25
nSavedChans=4
snsApLfSy=3,0,1
snsSaveChanSubset=0,2:3,768
typeThis=imec
"""
METAS = [
    _META + b"~snsGeomMap=(NP2014,4,250,70)(0:27:0:1)(3:0:0:1)(1:59:15:0)(2:27:30:1)\n",
    _META + b"imDatPrb_type=24\nimDatPrb_pn=x\n~snsShankMap=(4,2,640)(0:0:0:1)(0:1:0:1)(1:0:1:1)\n",
]
_STREAM = {
    "folder_name": "A/",
    "stream_name": "ProbeA-AP",
    "sample_rate": 3e4,
    "num_channels": 4,
    "source_processor_id": 100,
    "channels": [{"channel_name": name, "type": 0} for name in ("AP1", "AP2", "AP3", "AP_SYNC")],
}
OEBIN = as_json({"GUI version": "0.6.7", "continuous": [_STREAM]})
SETTINGS = b"""<?xml version="1.0" encoding="UTF-8"?>
<SETTINGS><PROCESSOR nodeId="100"><STREAM name="ProbeA-AP"/><NP_PROBE isEnabled="1">
<CHANNELS CH0="0:0" CH1="0" CH2="0:1"/><ELECTRODE_XPOS CH0="8" CH1="40" CH2="258"/>
<ELECTRODE_YPOS CH0="0" CH1="0" CH2="20"/></NP_PROBE></PROCESSOR></SETTINGS>
"""
RANGES = b'Start, end\n0.5-1 s noise\n"1,5";2 # more\n3 to 4e0\n'
SUMMARY = as_json(
    {
        "format": "anysize spikes",
        "recording": {"rate": 3e4},
        "settings": {"save_preprocessed": False},
        "crc32": {"cluster_group.tsv": 0},
    }
)
