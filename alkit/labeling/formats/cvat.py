"""An archive of images for a CVAT task, and the answers in its exports."""

import json
import re
import zipfile
from collections.abc import Callable, Sequence
from pathlib import Path
from xml.etree import ElementTree

from alkit.errors import AlkitError
from alkit.io.files import atomic, digest, write_text
from alkit.io.tables import MAX_BYTES
from alkit.labeling.database import OUTLIER, SKIP, Pick
from alkit.labeling.formats.entry import Entry


def cvat_name(path: str) -> str:
    """CVAT matches names without their extension, so each image gets a stem of its own."""
    return f"alkit-{digest(path)[:12]}-" + re.sub(r"[^A-Za-z0-9.]+", "_", Path(path).name)[-80:]


def write_cvat(path: Path, picks: Sequence[Pick], classes: Sequence[str], locate: Callable[[str], Path]) -> Path:
    """Write the images as an archive, and beside it the labels. No suggestions: CVAT would export them as answers."""
    with atomic(path) as file, zipfile.ZipFile(file, "w", strict_timestamps=False) as archive:
        for pick in picks:
            archive.write(locate(pick.path), cvat_name(pick.path))
    labels = path.with_suffix(".labels.json")
    write_text(
        labels,
        json.dumps([{"name": name, "type": "tag", "attributes": []} for name in [*classes, OUTLIER, SKIP]], indent=1),
    )
    return labels


def read_cvat_archive(path: Path) -> list[Entry]:
    try:
        with zipfile.ZipFile(path) as archive:
            members = [member for member in archive.infolist() if Path(member.filename).name == "annotations.xml"]
            if len(members) != 1:
                raise AlkitError(
                    f"{path} is not a 'CVAT for images 1.1' export. From a spreadsheet, save as 'CSV UTF-8'."
                )
            if members[0].file_size > MAX_BYTES:
                raise AlkitError(f"The annotations in {path} are larger than the limit of {MAX_BYTES >> 20} MB.")
            return read_cvat(archive.read(members[0]).decode("utf-8-sig", "replace"), path)
    except zipfile.BadZipFile as error:
        raise AlkitError(f"{path} is damaged: {error}") from error


def read_cvat(text: str, path: Path) -> list[Entry]:
    try:
        if "<!DOCTYPE" in text:  # Entities could expand without bound, and CVAT writes none.
            raise ElementTree.ParseError("it has a DOCTYPE")
        root = ElementTree.fromstring(text.lstrip())
        if root.tag != "annotations":
            raise ElementTree.ParseError(f"it starts with <{root.tag}>")
    except ElementTree.ParseError as error:
        raise AlkitError(f"{path} is damaged or is not a 'CVAT for images 1.1' export: {error}") from error
    return [
        Entry(f"frame {image.get('id')}", image.get("name", ""), tag.get("label", ""), vote=True, partial=True)
        for image in root.findall("image")
        for tag in image.findall("tag")
    ]
