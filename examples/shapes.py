"""Pictures for the labeling tutorial, and a stand-in for the person who labels them.

python shapes.py draw photos        # 400 pictures, of which one in five is a ring or a triangle
python shapes.py answer batch.csv   # adds the right answers as a column named label
"""

import csv
import math
import random
import sys
from pathlib import Path

from PIL import Image, ImageDraw

KINDS = ["ring", "triangle", *["square", "star", "cross", "scribble"] * 2]


def kind_of(number: int) -> str:
    return random.Random(number).choice(KINDS)


def picture(number: int) -> Image.Image:
    kind, dice = kind_of(number), random.Random(f"looks {number}")
    image = Image.new("RGB", (96, 96), tuple(dice.randint(170, 255) for _ in range(3)))
    pen, ink = ImageDraw.Draw(image), tuple(dice.randint(0, 140) for _ in range(3))
    x, y, radius, turn = dice.randint(38, 58), dice.randint(38, 58), dice.randint(22, 34), dice.uniform(0, 7)

    def corners(count: int, stride: int = 1) -> list[tuple[float, float]]:
        angles = [turn + 2 * math.pi * stride * step / count for step in range(count + 1)]
        return [(x + radius * math.cos(angle), y + radius * math.sin(angle)) for angle in angles]

    strokes = {
        "ring": [corners(40)],
        "triangle": [corners(3)],
        "square": [corners(4)],
        "star": [corners(5, 2)],
        "cross": [corners(4)[0:3:2], corners(4)[1:4:2]],
        "scribble": [[(dice.randint(10, 86), dice.randint(10, 86)) for _ in range(6)]],
    }
    for stroke in strokes[kind]:
        pen.line(stroke, ink, 5, "curve")
    return image


def draw(folder: Path) -> None:
    folder.mkdir(exist_ok=True)
    for number in range(400):
        picture(number).save(folder / f"{number:03}.png")


def answer(table: Path) -> None:
    with table.open(newline="") as file:
        rows = list(csv.DictReader(file))
    for row in rows:
        kind = kind_of(int(Path(row["path"]).stem))
        row["label"] = kind if kind in KINDS[:2] else "outlier"
    with table.open("w", newline="") as file:
        writer = csv.DictWriter(file, rows[0])
        writer.writeheader()
        writer.writerows(rows)


if __name__ == "__main__":
    {"draw": draw, "answer": answer}[sys.argv[1]](Path(sys.argv[2]))
