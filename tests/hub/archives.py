"""Zip files for the tests."""

import io
import zipfile

METADATA = b'{"dataset_id": "lab/expert-v0", "total_episodes": 3, "total_steps": 1200}'


def zipped(files, method=zipfile.ZIP_DEFLATED):
    """`files` has the contents of each, by its name or its ZipInfo."""
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", method) as archive:
        for name, data in files.items():
            archive.writestr(name, data)
    return buffer.getvalue()


def dataset(prefix="", dataset_id="lab/expert-v0"):
    metadata = METADATA.replace(b"lab/expert-v0", dataset_id.encode())
    return {f"{prefix}data/metadata.json": metadata, f"{prefix}data/main_data.hdf5": b"steps"}


def as_zip_r_writes(files):
    """With names in UTF-8, but without the flag that says so."""
    stand_ins = {
        name: name.encode().decode("ascii", "replace").replace("\ufffd", "#") for name in files
    }
    data = zipped({stand_ins[name]: content for name, content in files.items()})
    for name, stand_in in stand_ins.items():
        data = data.replace(stand_in.encode(), name.encode())
    return data
