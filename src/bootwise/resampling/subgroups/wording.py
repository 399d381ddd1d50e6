"""What is said of the groups' fits together: what they have in common once, and the rest group by group."""

from bootwise.core.errors import counted, listing
from bootwise.resampling.capabilities import Described, Illustrated
from bootwise.resampling.subgroups.splitting import Split

MOST_SHOWN = 8
"""The groups whose own figures and facts a page shows."""


class GroupWords:
    """The words of a `Described` fit, made from those of its groups."""

    def __init__(self, split: Split) -> None:
        self.split, self.column, self.groups = split, split.column, split.groups
        self.described = {group.level: group.fitted for group in self.groups if isinstance(group.fitted, Described)}
        self.first = next(iter(self.described.values()), None)

    def title(self) -> str:
        return f"{self.first.title if self.first else 'Bootstrap'}, by {self.column}"

    def procedure(self) -> str:
        own = self.first.procedure if self.first else "The results were estimated."
        ending = ", from the same draws, since the groups share units." if self.split.paired else "."
        groups = f"{counted(len(self.groups), 'group')} of {self.column}"
        return f"{own} This was done separately in each of {groups}{ending}"

    def facts(self) -> dict[str, str]:
        column, described = self.column, self.described
        sizes = listing((f"{column} {group.level} ({counted(len(group.rows), 'row')})" for group in self.groups), 8)
        facts = {"Groups": sizes + ("; they share units, which are drawn once for all" if self.split.paired else "")}
        for level, fit in list(described.items())[:MOST_SHOWN]:
            for heading, text in fit.facts.items():
                common = all(other.facts.get(heading) == text for other in described.values())
                if common or len(described) <= MOST_SHOWN:
                    facts[heading if common else f"{heading}, {column} {level}"] = text
        return facts

    def notes(self) -> list[str]:
        """Give each note once, with the groups that it is about. Many notes on many groups are only counted."""
        about: dict[str, list[str]] = {}
        for level, fit in self.described.items():
            for note in fit.notes:
                about.setdefault(note, []).append(f"{self.column} {level}")
        everyone, many = len(self.split.levels), len(self.groups) > MOST_SHOWN
        notes = [note if len(who) == everyone else f"{listing(who, 4)}: {note}" for note, who in about.items()]
        if many and len(notes) > MOST_SHOWN // 2:
            notes = [f"There are notes on the fits of {counted(len(self.notes_by_group()), 'group')}, in groups.csv."]
        if many and isinstance(self.groups[0].fitted, Illustrated):
            notes.append(f"Only the first {MOST_SHOWN} groups have figures of their own. Choose others with --where.")
        return notes

    def notes_by_group(self) -> dict[str, list[str]]:
        return {level: list(fit.notes) for level, fit in self.described.items() if fit.notes}
