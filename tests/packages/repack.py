"""repack.py FOLDER NAME...: writes installed pure-Python packages back into wheels, for a pip that has no index."""

import sys
import zipfile
from importlib.metadata import distribution
from pathlib import Path


def main(folder: Path, names: list[str]) -> None:
    folder.mkdir()
    for name in names:
        package = distribution(name)
        with zipfile.ZipFile(folder / f"{name.replace('-', '_')}-{package.version}-py3-none-any.whl", "w") as wheel:
            for file in package.files or []:
                if ".." not in file.parts and file.suffix != ".pyc" and Path(file.locate()).exists():
                    wheel.write(file.locate(), str(file))


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2:])
