"""Ways to damage an index in a folder."""

import os


def largest_file(folder):
    return max(folder.iterdir(), key=lambda path: path.stat().st_size)


def flip_a_byte(path):
    with path.open("r+b") as file:
        byte = file.read(101)[-1]
        file.seek(100)
        file.write(bytes([byte ^ 1]))


DAMAGES = {
    "flipped byte": lambda folder: flip_a_byte(largest_file(folder)),
    "cut file": lambda folder: os.truncate(largest_file(folder), 100),
    "lost file": lambda folder: largest_file(folder).unlink(),
    "bad manifest": lambda folder: (folder / "lumberyard.json").write_text("{"),
    "lost manifest": lambda folder: (folder / "lumberyard.json").unlink(),
}
