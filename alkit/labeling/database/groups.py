"""The tables of groups and bursts. `labeling.media.groups` decides what goes into them."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping

from alkit.data.bursts import Glance
from alkit.labeling.database.records import EXAMPLES, Image
from alkit.labeling.database.settings import Settings
from alkit.labeling.database.tables import AMONG, PART, Tables, among

_USABLE = "groups CROSS JOIN pictures ON id = picture AND usable"
_IS_EXAMPLE = f"path >= '{EXAMPLES}' AND path < '{EXAMPLES}' || char(0x10FFFF)"
_TIMED = f"""groups g INDEXED BY groups_taken WHERE taken IS NOT NULL
    AND EXISTS (SELECT 1 FROM files WHERE picture = g.picture AND problem = '' AND NOT ({_IS_EXAMPLE}))"""


class Groups(Tables):
    """Which pictures are not independent. Where a method takes `pictures`, it gives all without them."""

    def groups(self, pictures: Iterable[int] | None = None) -> dict[int, str]:
        """The group of each picture that is in one."""
        return dict(self._of("SELECT picture, name FROM groups WHERE name IS NOT NULL", "picture", pictures))

    def capture_times(self, pictures: Iterable[int] | None = None) -> dict[int, float]:
        """As `Glance.taken`, of each picture that has one."""
        return dict(self._of("SELECT picture, taken FROM groups WHERE taken IS NOT NULL", "picture", pictures))

    def bursts(self, pictures: Iterable[int] | None = None) -> dict[int, int]:
        """The burst of each usable picture that has a sibling. A burst's number is the id of its first frame."""
        if Settings(self.connection).no_bursts or not self._value("SELECT EXISTS (SELECT 1 FROM burst_sizes)"):
            return {}
        query = "SELECT picture, burst FROM groups JOIN burst_sizes USING (burst) CROSS JOIN pictures ON id = picture"
        return dict(self._of(f"{query} WHERE usable", "picture", pictures))

    def frames_of(self, pictures: Iterable[int]) -> dict[int, int]:
        """As `bursts`, for all frames of the bursts that these pictures are in."""
        query = f"SELECT picture, burst FROM {_USABLE} WHERE burst {AMONG}"
        return dict(self._execute(query, [among(set(self.bursts(pictures).values()))]))

    def burst_frames(self, pictures: Iterable[int]) -> dict[int, list[Image]]:
        """For each of some pictures that is in a burst, all of that burst's usable frames, in capture order."""
        if Settings(self.connection).no_bursts:
            return {}
        query = "SELECT picture, burst FROM groups JOIN burst_sizes USING (burst) WHERE 1"
        bursts, frames = dict(self._of(query, "picture", pictures)), defaultdict(list)
        for burst, *row in self._execute(
            "SELECT burst, id, min(path) AS first, p.digest, problem, label FROM groups g "
            "CROSS JOIN pictures p ON id = g.picture CROSS JOIN files f ON f.picture = id "
            f"WHERE burst {AMONG} AND problem = '' GROUP BY g.picture ORDER BY taken, first",
            [among(set(bursts.values()))],
        ):
            frames[burst].append(Image(*row))
        return {picture: frames[burst] for picture, burst in bursts.items()}

    def group_sizes(self) -> dict[str, int]:
        """The number of usable pictures in each group."""
        return dict(self._execute("SELECT name, size FROM group_sizes"))

    def group_totals(self) -> tuple[int, int]:
        """The number of groups, and of the usable pictures in them."""
        return self._execute("SELECT count(*), coalesce(sum(size), 0) FROM group_sizes").fetchone()

    def burst_totals(self) -> tuple[int, int]:
        """The number of bursts, and of their usable frames."""
        if Settings(self.connection).no_bursts:
            return 0, 0
        return self._execute("SELECT count(*), coalesce(sum(size), 0) FROM burst_sizes").fetchone()

    def name_groups(self, names: Mapping[int, str]) -> None:
        """Put pictures into groups, or with '' into none."""
        before = self._sizes_among(names)
        query = "INSERT INTO groups (picture, name) VALUES (?1, ?2) ON CONFLICT (picture) DO UPDATE SET name = ?2"
        self._many(query, ((picture, name or None) for picture, name in names.items()))
        growth = self._sizes_among(names)
        growth.subtract(before)
        self._grow_groups(growth)

    def last_taken_before(self, moment: float) -> tuple[float, str] | None:
        """The capture time and group of the last picture in the image folder that was taken before a moment."""
        query = f"SELECT taken, name FROM {_TIMED} AND taken < ? ORDER BY taken DESC LIMIT 1"
        return next(iter(self._execute(query, [moment]).fetchall()), None)

    def taken_from(self, moment: float) -> Iterator[tuple[int, float, str | None]]:
        """(picture, capture time, group) of the pictures in the image folder from a moment on, in that order."""
        query = f"SELECT picture, taken, name FROM {_TIMED} AND (taken, picture) > (?, ?) ORDER BY 2, 1 LIMIT ?"
        picture, count = 0, 8  # Most callers stop after a few.
        while rows := self._execute(query, [moment, picture, count]).fetchall():
            yield from rows
            (picture, moment, _), count = rows[-1], min(2 * count, PART)

    def to_group(self, only_examples: bool = False) -> list[int]:
        """The pictures whose files have changed since they were last grouped."""
        examples = f"WHERE picture IN (SELECT picture FROM files WHERE {_IS_EXAMPLE})" if only_examples else ""
        return [picture for [picture] in self._execute(f"SELECT picture FROM to_group {examples}")]

    def count_to_group(self) -> int:
        return self._value("SELECT count(*) FROM to_group")

    def add_to_group(self, pictures: Iterable[int]) -> None:
        self._many("INSERT OR IGNORE INTO to_group VALUES (?)", zip(pictures))

    def mark_grouped(self, pictures: Iterable[int]) -> None:
        self._execute(f"DELETE FROM to_group WHERE picture {AMONG}", [among(pictures)])

    def without_burst(self, pictures: Iterable[int]) -> list[tuple[int, str, Glance | None]]:
        """Those of some pictures that are usable and have no burst yet, each with its first path and its glance."""
        rows = self._of(
            """SELECT id, (SELECT min(+path) FROM files WHERE picture = id AND problem = ''), thumbnail, taken
            FROM pictures LEFT JOIN groups g ON g.picture = id LEFT JOIN thumbnails t ON t.picture = id
            WHERE usable AND burst IS NULL""",
            "id",
            pictures,
        )
        return [(picture, path, None if seen[0] is None else Glance(*seen)) for picture, path, *seen in rows]

    def burst_leaders(self) -> dict[int, Glance]:
        """The pictures with which a new one may form a burst: the first frame of each, and all that are alone."""
        query = """SELECT t.picture, thumbnail, taken FROM thumbnails t CROSS JOIN groups g ON g.picture = t.picture
            WHERE burst = t.picture ORDER BY 1"""
        return {row[0]: Glance(*row[1:]) for row in self._execute(query) if row[1]}

    def add_glances(self, glances: Mapping[int, Glance]) -> None:
        """Store the glances at pictures that have had none."""
        query = "SELECT picture FROM groups WHERE (burst OR picture IN (SELECT picture FROM thumbnails))"
        glanced = {picture for [picture] in self._of(query, "picture", glances)}
        new = [(picture, own) for picture, own in glances.items() if picture not in glanced]
        self._many("INSERT INTO thumbnails VALUES (?, ?)", ((picture, own.thumbnail) for picture, own in new))
        query = "INSERT INTO groups (picture, taken) VALUES (?1, ?2) ON CONFLICT (picture) DO UPDATE SET taken = ?2"
        self._many(query, ((picture, own.taken) for picture, own in new))

    def set_bursts(self, bursts: Mapping[int, int]) -> None:
        """Give glanced pictures their bursts. Only one that leads its own keeps its thumbnail."""
        self._many("UPDATE groups SET burst = ?2 WHERE picture = ?1 AND burst IS NULL", bursts.items())
        followers = {picture: burst for picture, burst in bursts.items() if burst != picture}
        self._many("DELETE FROM thumbnails WHERE picture = ?", zip(followers))
        self._count_bursts(set(followers.values()))

    def drop_old_thumbnails(self, kept: int) -> bool:
        """Drop some of the thumbnails that are older than the newest `kept`. Returns whether there may be more."""
        newest_old = "SELECT picture FROM thumbnails ORDER BY picture DESC LIMIT 1 OFFSET ?"
        old = f"SELECT picture FROM thumbnails WHERE picture <= ({newest_old}) AND picture NOT IN to_group LIMIT {PART}"
        return self._execute(f"DELETE FROM thumbnails WHERE picture IN ({old})", [kept]).rowcount == PART

    def _sizes_among(self, pictures: Iterable[int]) -> Counter[str]:
        rows = self._of(f"SELECT name FROM {_USABLE} WHERE name IS NOT NULL", "picture", pictures)
        return Counter(name for [name] in rows)

    def _count_in_groups(self, steps: Mapping[int, int]) -> None:
        """Count pictures that have become usable (1) or have ceased to be (-1)."""
        growth, bursts = Counter[str](), set[int]()
        for picture, name, burst in self._of("SELECT picture, name, burst FROM groups WHERE 1", "picture", steps):
            growth[name] += steps[picture] if name else 0
            bursts.add(burst or 0)
        self._grow_groups(growth)
        self._count_bursts(bursts)

    def _grow_groups(self, growth: Mapping[str, int]) -> None:
        rows = [(name, more) for name, more in growth.items() if more]
        self._many("INSERT INTO group_sizes VALUES (?1, ?2) ON CONFLICT (name) DO UPDATE SET size = size + ?2", rows)
        self._many("DELETE FROM group_sizes WHERE name = ? AND size = 0", (row[:1] for row in rows))

    def _count_bursts(self, bursts: Iterable[int]) -> None:
        wanted = [among(bursts)]
        self._execute(f"DELETE FROM burst_sizes WHERE burst {AMONG}", wanted)
        sizes = f"SELECT burst, count(*) FROM {_USABLE} WHERE burst {AMONG} GROUP BY burst HAVING count(*) > 1"
        self._execute(f"INSERT INTO burst_sizes {sizes}", wanted)
