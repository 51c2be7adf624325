"""Usage: compare_api.py RELEASE.json TODAY.json

Compares two outputs of the same rustdoc. Each public item, signature, field, variant and trait
implementation of the release, auto traits included, must still be there as it was.
"""

import json
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

Json = Any
# The name of something that a program can rely on, and its definition.
Fact = tuple[str, Json]

UNSTABLE_TRAITS = {"Freeze", "StructuralPartialEq", "UnsafeUnpin"}
# These say what a definition holds, and its members are compared one by one instead.
MEMBER_LISTS = {
    "fields", "has_body", "has_stripped_fields", "has_stripped_variants", "implementations",
    "impls", "is_synthetic", "items", "provided_trait_methods", "tuple", "variants",
}


class Api:
    def __init__(self, file: str, release: "Api | None" = None) -> None:
        self.crate = json.loads(Path(file).read_text())
        self.public = dict(self.exports("steadfast", self.item(self.crate["root"])))
        # A type with several paths goes by one that the release had, so that both sides agree.
        known = (release or self).public
        paths = sorted(self.public, key=lambda path: (path in known, path))
        self.names = {self.public[path]["id"]: path for path in paths}

    def item(self, number: int) -> Json:
        return self.crate["index"].get(str(number))

    def exports(self, prefix: str, module: Json) -> Iterator[tuple[str, Json]]:
        for item in map(self.item, module["inner"]["module"]["items"]):
            use = item["inner"].get("use")
            target = (self.item(use["id"]) or item) if use else item
            path = prefix if use and use["is_glob"] else f"{prefix}::{(use or item)['name']}"
            if "module" in target["inner"]:
                yield from self.exports(path, target)
            else:
                yield path, target

    def name(self, reference: Json) -> str:
        """The public path of a type of ours, or else its crate and its name."""
        summary = self.crate["paths"].get(str(reference["id"]))
        path = summary["path"] if summary else reference["path"].split("::")
        return self.names.get(reference["id"], f"{path[0]}::{path[-1]}")

    def normalize(self, value: Json) -> Json:
        """Leaves out what a program cannot see: ids, private paths and the names of arguments."""
        if isinstance(value, list):
            return [self.normalize(it) for it in value]
        if not isinstance(value, dict):
            return value
        if "id" in value and "path" in value:
            return [self.name(value), self.normalize(value["args"])]
        if "is_c_variadic" in value:
            value = {**value, "inputs": [kind for _, kind in value["inputs"]]}
        if "where_predicates" in value:
            named = [it for it in value["params"] if not it["name"].startswith("impl ")]
            bounds = sorted(self.normalize(value["where_predicates"]), key=json.dumps)
            return [self.normalize(named), bounds]
        return {key: self.normalize(it) for key, it in value.items() if key != "id"}

    def definition(self, body: Json) -> Json:
        return self.normalize({key: it for key, it in body.items() if key not in MEMBER_LISTS})

    def facts(self, path: str, item: Json) -> Iterator[Fact]:
        [(kind, body)] = item["inner"].items()
        if kind in ("struct", "variant"):
            yield path, [kind, self.normalize(body.get("generics"))]
            yield from self.members(path, item, *fields(body["kind"]))
        elif kind == "enum":
            yield path, self.definition(body)
            yield from self.members(path, item, body["variants"], body["has_stripped_variants"])
        elif kind == "trait":
            yield path, self.definition(body)
            members = [self.item(number) for number in body["items"]]
            yield f"{path}: what an implementation must define", sorted(
                it["name"] for it in members if is_required(it)
            )
            for member in members:
                yield from self.facts(f"{path}::{member['name']}", member)
        elif kind == "function":
            yield path, self.definition(body)
        elif kind in ("constant", "assoc_const"):
            yield path, self.normalize(body["type"])
        else:
            yield path, self.normalize(body)
        if kind in ("struct", "enum", "trait"):
            for number in body.get("impls", body.get("implementations")):
                yield from self.implementation(path, self.item(number)["inner"]["impl"])

    def members(self, path: str, item: Json, ids: list[int], hides: bool) -> Iterator[Fact]:
        members = [self.item(number) for number in ids]
        if not hides and "non_exhaustive" not in json.dumps(item["attrs"]):
            yield f"{path}: the exhaustive list of its members", [it["name"] for it in members]
        for member in members:
            yield from self.facts(f"{path}::{member['name']}", member)

    def implementation(self, path: str, block: Json) -> Iterator[Fact]:
        trait = block["trait"] and self.name(block["trait"])
        is_unstable = trait and trait.split("::")[-1] in UNSTABLE_TRAITS
        if block["blanket_impl"] or block["is_negative"] or is_unstable:
            return
        header = self.definition(block)
        if trait:
            yield f"{path}: impl {trait}", header
        for member in map(self.item, block["items"]):
            if not trait or "assoc_type" in member["inner"]:
                for name, definition in self.facts(f"{path}::{member['name']}", member):
                    yield name, [header, definition]

    def all_facts(self) -> set[tuple[str, str]]:
        facts = (fact for path, item in self.public.items() for fact in self.facts(path, item))
        return {(name, json.dumps(definition)) for name, definition in facts}


def fields(shape: Json) -> tuple[list[int], bool]:
    """The public fields of a struct or a variant, and whether it has others."""
    if isinstance(shape, str):
        return [], False
    [(kind, body)] = shape.items()
    if kind == "tuple":
        return [number for number in body if number is not None], None in body
    return body["fields"], body["has_stripped_fields"]


def is_required(member: Json) -> bool:
    [(kind, body)] = member["inner"].items()
    return not body[{"function": "has_body", "assoc_type": "type", "assoc_const": "value"}[kind]]


def main() -> None:
    release = Api(sys.argv[1])
    before, now = release.all_facts(), Api(sys.argv[2], release).all_facts()
    names = {name for name, _ in now}
    broken = sorted({name for name, _ in before - now})
    for name in broken:
        print("changed:" if name in names else "gone:   ", name, file=sys.stderr)
    if broken or not before:
        sys.exit(f"{len(broken)} of the release's {len(before)} definitions are broken")
    print(f"all {len(before)} definitions of the release are kept")


if __name__ == "__main__":
    main()
