"""Small files that are past each limit, or that claim more than they hold."""

import bz2
import gzip
import io
import lzma
import struct
import tarfile
import zipfile
import zlib

import h5py
import numpy as np
import tifffile

import mcgpu_support
import samples

MIB = 1 << 20
BANNER = b"%%MatrixMarket matrix coordinate real general\n"


def repeated(piece):
    return piece * (MIB // len(piece))


def gzip_bomb(start, piece):
    """`start`, and then 2 GiB of `piece`."""
    return gzip.compress(start) + gzip.compress(repeated(piece)) * 2048


def deflated(start, mibs):
    """A bare DEFLATE stream of `start` and then zeros, which never gets to its end."""
    packer = zlib.compressobj(wbits=-15)
    first, zeros = (
        packer.compress(x) + packer.flush(zlib.Z_FULL_FLUSH) for x in (start, bytes(MIB))
    )
    return first + zeros * mibs


def zlib_bomb(start=b""):
    return b"\x78\x9c" + deflated(start, 2048)


def npy_header(shape, descr="<f8"):
    fields = {"descr": descr, "fortran_order": False, "shape": shape}
    np.lib.format.write_array_header_1_0(file := io.BytesIO(), fields)
    return file.getvalue()


LONG_NPY_HEADER = b"\x93NUMPY\x02\x00" + struct.pack("<I", 2**31)


def npz_with(name, start, size):
    """Its array `name` claims `size` bytes, and expands to `start` and 2 GiB of zeros."""
    arrays = dict(np.load(io.BytesIO(samples.npz("csr"))))
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        for other in arrays.keys() - {name}:
            archive.writestr(f"{other}.npy", samples.npy(arrays[other]))
        archive.writestr(f"{name}.npy", deflated(start, 2048))
        info = archive.getinfo(f"{name}.npy")
        info.compress_type, info.file_size = zipfile.ZIP_DEFLATED, size
    return file.getvalue()


def crowded_npz():
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        for number in range(1100):
            archive.writestr(f"{number:01000}", b"")
    return file.getvalue()


def mat_bomb(name, shape, data_bytes, name_bytes=None):
    fields = struct.pack("<10I", 6, 8, 6, 0, 5, 8, *shape, 1, name_bytes or len(name))
    start = struct.pack("<2I", 14, 2**31) + fields + name.ljust(8, b"\0")
    packed = zlib_bomb(start + struct.pack("<2I", 9, data_bytes))
    return samples.mat({}) + struct.pack("<2I", 15, len(packed)) + packed


def tar_bomb(kind, piece):
    """A member of that kind claims 2 GiB."""
    info = tarfile.TarInfo("a.mtx")
    info.type, info.size = kind, 2**31
    return gzip_bomb(info.tobuf(), piece)


def nested_struct():
    value = np.eye(2)
    for _ in range(70):
        value = {"s": value}
    return samples.mat(value)


def tiff_with(tail=b"", **tags):
    file = io.BytesIO(samples.tiff(samples.IMAGES[0], compression="zlib", metadata=None))
    if tail:
        tags |= {"StripOffsets": len(file.getvalue()), "StripByteCounts": len(tail)}
        file = io.BytesIO(file.getvalue() + tail)
    with tifffile.TiffFile(file) as opened:
        for name, value in tags.items():
            opened.pages[0].tags[name].overwrite(value, dtype=4)
    return file.getvalue()


def endless_tiff():
    """After the first, each page is only a link to the next."""
    start = bytearray(samples.tiff(samples.IMAGES[0], metadata=None))
    struct.pack_into("<I", start, 10 + 12 * start[8], len(start))
    links = (struct.pack("<HI", 0, len(start) + 6 * (page + 1)) for page in range(300_000))
    return bytes(start) + b"".join(links)


def hdf5(fill):
    with h5py.File(content := io.BytesIO(), "w", libver="latest") as file:
        fill(file)
    return content.getvalue()


def many_objects(file):
    kind = h5py.h5t.STD_I8LE.copy()
    group = file.create_group("0")
    for number in range(250):
        kind.copy().commit(group.id, b"%d" % number)
    for number in range(1, 81):
        file.copy(group, str(number))


def virtual_circle(file):
    layout = h5py.VirtualLayout((2, 2, 2), "u2")
    layout[:] = h5py.VirtualSource(".", "/data", (2, 2, 2))
    file.create_virtual_dataset("data", layout)


def with_mcgpu(name, content, **changes):
    def write(folder):
        mcgpu_support.write_named_files(folder)
        (folder / name).write_bytes(content())
        return mcgpu_support.write_input(folder, **changes)

    return write


def with_open_ephys(settings):
    def write(folder):
        (folder / "e/r/continuous/A").mkdir(parents=True)
        (folder / "e/r/continuous/A/continuous.dat").write_bytes(bytes(128))
        (folder / "e/r/structure.oebin").write_bytes(samples.OEBIN)
        (folder / "settings.xml").write_bytes(settings())
        return folder

    return write


def one(name, content, **beside):
    def write(folder):
        for other, its_content in beside.items():
            (folder / other).write_bytes(its_content)
        (folder / name).write_bytes(content())
        return folder / name

    return write


def endless(name):
    def write(folder):
        (folder / name).symlink_to("/dev/zero")
        return folder / name

    return write


_VOX_HEADER = mcgpu_support.vox_text().partition("1 0.5")[0].encode()
_ENTITIES = b"".join(b'<!ENTITY e%d "%s">' % (n + 1, b"&e%d;" % n * 10) for n in range(9))
_VAST = struct.pack("<4i", 130, 10**5, 10**5, 0)
_FILLER, _DEEP = (
    "comments and blanks .* limit of 64(.0+)? MiB",
    "nested deeper than the limit of 64",
)
_HEADER, _LONG = "limit of 1000000 lines or 64(.0+)? MiB", "longer than the limit of 256(.0+)? KiB"
_VIEWS = {f"a_{number}.tif": samples.tiff(samples.IMAGES[0]) for number in range(3)}

# By name: the reader, what writes the file, and the message.
CASES = {
    "market, endless line": ("sparse", one("a.mtx.gz", lambda: gzip_bomb(BANNER, b" ")), _LONG),
    "market, endless comments": (
        "sparse",
        one("a.mtx.gz", lambda: gzip_bomb(BANNER, b"%\n")),
        _FILLER,
    ),
    "market, endless blanks": (
        "sparse",
        one("a.mtx.gz", lambda: gzip_bomb(BANNER + b"2 2 1\n1 1 1\n", b"\n")),
        _FILLER,
    ),
    "market, padded entries": (
        "sparse",
        one(
            "a.mtx.gz", lambda: gzip_bomb(BANNER + b"2 2 99999\n", b"1 1 1" + b" " * 99_999 + b"\n")
        ),
        _FILLER,
    ),
    "market, vast header": (
        "sparse",
        one("a.mtx.gz", lambda: gzip_bomb(BANNER + b"9 9 1e12\n", b"1 1 1\n")),
        "holds at most",
    ),
    "market, endless line in bz2": (
        "sparse",
        one("a.mtx.bz2", lambda: bz2.compress(BANNER) + bz2.compress(repeated(b" ")) * 2048),
        _LONG,
    ),
    "market, vast header in xz": (
        "sparse",
        one("a.mtx.xz", lambda: lzma.compress(BANNER + b"9 9 1e12\n1 1 1\n")),
        "holds at most",
    ),
    "boeing, vast header": (
        "sparse",
        one("a.rb.gz", lambda: gzip_bomb(b"t\n3 1 1 1\nrua 9 9 99999999999 0\n", b"1\n")),
        "holds at most",
    ),
    "edges, endless comments": (
        "sparse",
        one("a.edges.gz", lambda: gzip_bomb(b"0 1\n", b"#\n")),
        _FILLER,
    ),
    "edges, vast node": ("sparse", one("a.edges", lambda: b"0 99999999999999\n"), "Too little"),
    "tar, endless name": (
        "sparse",
        one("a.tar.gz", lambda: tar_bomb(tarfile.GNUTYPE_LONGNAME, b"a")),
        "list of members than the limit of 1,048,576",
    ),
    "tar, many members": (
        "sparse",
        one("a.tar.gz", lambda: gzip_bomb(b"", tarfile.TarInfo("a").tobuf())),
        "members than the limit of 20,000",
    ),
    "zip, many members": ("dense", one("a.zip", crowded_npz), "limit of 1,048,576"),
    "mat, deep": ("dense", one("a.mat", nested_struct), _DEEP),
    "npz, endless header": (
        "sparse",
        one("a.npz", lambda: npz_with("data", LONG_NPY_HEADER, 2**31)),
        "header than the limit of 10,000",
    ),
    "npz, longer than listed": (
        "sparse",
        one("a.npz", lambda: npz_with("shape", npy_header((2,), "<i8"), 144)),
        "damaged",
    ),
    "npz, endless empty rows": (
        "sparse",
        one("a.npz", lambda: npz_with("shape", npy_header((2**40, 0)), 128)),
        "shape|damaged",
    ),
    "npz, many arrays": ("sparse", one("a.npz", crowded_npz), "limit of 1,048,576 bytes"),
    "smat, vast header": (
        "sparse",
        one("a.smat.gz", lambda: gzip_bomb(struct.pack("<4i", 241, 9, 2**31 - 1, 9), b"\0")),
        "holds at most",
    ),
    "libsvm, endless comments": (
        "sparse",
        one("a.svm.gz", lambda: gzip_bomb(b"1 1:1\n", b"#\n")),
        _FILLER,
    ),
    "table, endless line": (
        "dense",
        one("a.csv.gz", lambda: gzip_bomb(b"1,2\n", b"1,")),
        "limit of 33,554,432 characters",
    ),
    "table, endless blanks": (
        "dense",
        one("a.csv.gz", lambda: gzip_bomb(b"", b" " * 9999 + b"\n")),
        _FILLER,
    ),
    "npy, endless header": (
        "dense",
        one("a.npy.gz", lambda: gzip_bomb(LONG_NPY_HEADER, b" ")),
        "header than the limit of 10,000",
    ),
    "npy, longer than its header": (
        "dense",
        one("a.npy.gz", lambda: gzip_bomb(npy_header((2, 2)), b"\0")),
        "longer than its header",
    ),
    "fmat, vast header": (
        "dense",
        one("a.fmat.gz", lambda: gzip_bomb(_VAST, b"\0")),
        "holds at most",
    ),
    "fmat, vast header in lz4": (
        "dense",
        one("a.fmat.lz4", lambda: samples.lz4(_VAST)),
        "holds at most",
    ),
    "idx, vast and empty": (
        "dense",
        one("a.idx", lambda: struct.pack(">HBB4I", 0, 8, 4, 0, *[2**32 - 1] * 3)),
        "damaged",
    ),
    "mat, endless name": (
        "dense",
        one("a.mat", lambda: mat_bomb(b"x", (2, 2), 32, 2**31 - 99)),
        "name or shape than the limit of 4,096",
    ),
    "mat, longer than its shape": (
        "dense",
        one("a.mat", lambda: mat_bomb(b"x", (2, 2), 2**31 - 96)),
        "do not suit its shape",
    ),
    "mat, many variables": (
        "dense",
        one("a.mat", lambda: samples.mat({"x": 1}, format="4") * 20_001),
        "variables than the limit of 20,000",
    ),
    "hdf5, deep": (
        "dense",
        one("a.h5", lambda: hdf5(lambda file: file.create_group("g/" * 99))),
        _DEEP,
    ),
    "hdf5, many objects": (
        "dense",
        one("a.h5", lambda: hdf5(many_objects)),
        "arrays than the limit of 20,000",
    ),
    "hdf5, vast array": (
        "dense",
        one(
            "a.h5",
            lambda: hdf5(
                lambda file: file.create_dataset("x", (2**25, 2**25), "f4", chunks=(9, 9))
            ),
        ),
        "Too little disk",
    ),
    "hdf5, endless views": (
        "ct",
        one(
            "a.h5",
            lambda: hdf5(lambda file: file.create_dataset("exchange/data", (10**9, 2, 2), "u2")),
        ),
        "limit of 10,000,000",
    ),
    "hdf5, virtual circle": ("ct", one("a.h5", lambda: hdf5(virtual_circle)), _DEEP),
    "tiff, many pages": ("images", one("a.tif", endless_tiff), "pages than the limit of 250,000"),
    "tiff, vast image": (
        "images",
        one("a.tif", lambda: tiff_with(ImageWidth=50_000, ImageLength=50_000)),
        "limit of 1,073,741,824",
    ),
    "tiff, strip past its size": (
        "images",
        one("a.tif", lambda: tiff_with(zlib_bomb())),
        "damaged",
    ),
    "nikon, endless": ("ct", endless("a.xtekct"), "larger than the limit of 16(.0+)? MiB"),
    "nikon, endless views": (
        "ct",
        one("a.xtekct", lambda: samples.NIKON.replace(b"ons=3", b"ons=1e9"), **_VIEWS),
        "there are 3 images",
    ),
    "skyscan, many lines": (
        "ct",
        one("a.log", lambda: b"\n" * MIB),
        "lines than the limit of 250,000",
    ),
    "geometry, endless": ("geometry", endless("a.json"), "larger than the limit of 64(.0+)? MiB"),
    "geometry, very deep": ("geometry", one("a.json", lambda: b"[" * MIB), _DEEP),
    "probe, deep": ("probe", one("a.json", lambda: b"[" * 65 + b"]" * 65), _DEEP),
    "probe, many values": (
        "probe",
        one("a.json", lambda: b"[" + b"[]," * 2 * MIB + b"[]]"),
        "values than the limit of 3,000,000",
    ),
    "probe, vast variable": (
        "probe",
        one("a.mat", lambda: mat_bomb(b"chanMap", (2**27, 1), 2**30)),
        "limit of 1,048,576",
    ),
    "probe, vast hdf5": (
        "probe",
        one("a.mat", lambda: hdf5(lambda file: file.create_dataset("chanMap", (10**9,), "f8"))),
        "limit of 1,048,576",
    ),
    "probe, vast chunk": (
        "probe",
        one(
            "a.mat",
            lambda: hdf5(
                lambda file: file.create_dataset(
                    "chanMap", (2,), "f8", maxshape=(None,), chunks=(10**8,)
                )
            ),
        ),
        "chunk .* limit of 67,108,864",
    ),
    "prb, endless": ("probe", endless("a.prb"), "larger than the limit of 1(.0+)? MiB"),
    "prb, long loop": (
        "probe",
        one("a.prb", lambda: b"a = range(9999)\nfor i in a:\n for j in a: j + 1"),
        "steps than the limit of 3,000,000",
    ),
    "prb, many tokens": ("probe", one("a.prb", lambda: b"1;" * 149_000), "steps than the limit"),
    "prb, long text": (
        "probe",
        one("a.prb", lambda: b"a = 'a' * 400000\nb = [list(a) for i in range(9999)]"),
        "steps than the limit",
    ),
    "prb, doubling lists": (
        "probe",
        one(
            "a.prb",
            lambda: b"a = [1]\nfor i in range(40): a = [a, a]\nChannel_Groups = [dict(channels=a)]",
        ),
        "steps than the limit",
    ),
    "prb, deep brackets": ("probe", one("a.prb", lambda: b"a = " + b"[" * 9999), _DEEP),
    "prb, deep signs": ("probe", one("a.prb", lambda: b"a = " + b"-" * 99_999 + b"1"), _DEEP),
    "meta, repeated channels": (
        "probe",
        one(
            "a.meta",
            lambda: (
                samples.METAS[0]
                .replace(b"0,2:3", b"0:9999," * 99_999)
                .replace(b"(3:0:0:1)", b"(3:0:0:1)" * 9999)
            ),
        ),
        "entries for 3 channels",
    ),
    "meta, many channels": (
        "probe",
        one("a.meta", lambda: samples.METAS[0].replace(b"ans=4", b"ans=999999999")),
        "limit of 1,048,576",
    ),
    "oebin, long name": (
        "recording",
        one("a.oebin", lambda: samples.OEBIN.replace(b"A/", b"A" * 9999)),
        "Cannot read",
    ),
    "xml, entities": (
        "recording",
        with_open_ephys(lambda: b'<!DOCTYPE a [<!ENTITY e0 "a">%s]><a>&e9;</a>' % _ENTITIES),
        "ENTITY declaration",
    ),
    "xml, deep": ("recording", with_open_ephys(lambda: b"<a>" * 99_999 + b"</a>" * 99_999), _DEEP),
    "xml, many tags": ("recording", with_open_ephys(lambda: b"<a>" * MIB), "limit of 1,000,000"),
    "ranges, long numbers": (
        "ranges",
        one("a.txt", lambda: b"1" * 99_999 + b" " * 99_999 + b"?"),
        "Line 1 of",
    ),
    "input, endless comments": (
        "xray",
        one("run.in", lambda: gzip_bomb(b"", b"# more\n")),
        _HEADER,
    ),
    "input, many views": ("xray", with_mcgpu("unused", bytes, views="9999999"), "limit of 1000000"),
    "input, many materials": (
        "xray",
        with_mcgpu("unused", bytes, materials="a.mcgpu\n" * 10_001),
        "limit of 10000 materials",
    ),
    "input, many rows": (
        "xray",
        with_mcgpu(
            "a.mcgpu",
            lambda: mcgpu_support.material_text(9999).encode(),
            materials="a.mcgpu\n" * 9999,
        ),
        "limit of 50000000",
    ),
    "material, long comments": (
        "xray",
        with_mcgpu("a.mcgpu", lambda: gzip_bomb(b"", b"#" * 9999 + b"\n")),
        _HEADER,
    ),
    "spectrum, endless bins": (
        "xray",
        with_mcgpu("line.spc", lambda: gzip_bomb(b"", b"5e4 1\n")),
        _HEADER,
    ),
    "voxels, endless blanks": (
        "xray",
        with_mcgpu("box.vox", lambda: gzip_bomb(_VOX_HEADER, b"\n")),
        _FILLER,
    ),
    "voxels, endless line": (
        "xray",
        with_mcgpu("box.vox", lambda: gzip_bomb(_VOX_HEADER, b" ")),
        _LONG,
    ),
    "labels, endless": (
        "xray",
        with_mcgpu("box.raw", lambda: gzip_bomb(b"", b"\0"), version="1.5b"),
        "holds more than 4 bytes",
    ),
}
