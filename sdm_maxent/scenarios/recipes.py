"""How a projection gets a model's derived layers: by their recipes, from its own inputs."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from sdm_maxent.errors import InputError
from sdm_maxent.layers.bands import Band
from sdm_maxent.layers.derived import Recipe, given_recipes, recipes_of
from sdm_maxent.layers.names import listed
from sdm_maxent.notes import Decision, option
from sdm_maxent.settings import RECIPES, Settings


@dataclass
class Remaking:
    needed: list[str]  # the layers to find: the model's own, and those that others are made from
    settings: Settings  # in which `unchanged` names such layers
    recipes: list[Recipe] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def keywords(self, found: Iterable[str]) -> dict[str, Any]:
        """For `open_layers`, the recipes whose layers were found."""
        known = {*found, *(recipe.name for recipe in self.recipes)}
        usable = [each for each in self.recipes if each.source in known or not each.of_layer]
        return {name: [r.value for r in usable if r.setting == name] for name in RECIPES}


def remaking(
    names: Sequence[str],
    decisions: Iterable[Decision],
    offered: Sequence[Band],
    settings: Settings,
    present: Any = None,
    dropped: Sequence[str] = (),
) -> Remaking:
    """What it takes to have the layers of these names. One that is offered is not made again."""
    recipes, at_hand = recipes_of(decisions), {band.label for band in offered}
    given = {recipe.key: recipe for recipe in given_recipes(settings)}
    for recipe in given.values():
        if "*" not in recipe.source and not any(map(recipe.may_make, dropped)):
            _check_known(recipe, recipes.values())
    needed, unchanged = dict[str, None](), list(settings.unchanged)
    remade = Remaking([], settings)

    def find(name: str) -> None:
        recipe = recipes.get(name)
        own = [each for each in (*names, name) if recipe and recipes.get(each) == recipe]
        is_in_memory = recipe and not (recipe.of_layer or recipe.file or recipe.source == "coast")
        if recipe is None or at_hand.issuperset(own) or is_in_memory:
            needed[name] = None
        elif all(recipe.key != each.key for each in remade.recipes):
            if stays := not {*own}.isdisjoint(unchanged):
                unchanged[:] = [each for each in unchanged if each not in own]
            if recipe.file:
                folders = [] if stays else [band.file.parent for band in offered if band.file]
                file, note = _file_for(recipe, given.get(recipe.key), folders, offered, present)
                recipe = replace(recipe, source=str(file))
                remade.notes.append(note)
            remade.recipes.append(recipe)
            if recipe.of_layer:
                unchanged.extend([recipe.source] * stays)
                find(recipe.source)

    for name in names:
        find(name)
    return replace(remade, needed=[*needed], settings=replace(settings, unchanged=(*unchanged,)))


def _check_known(recipe: Recipe, known: Iterable[Recipe]) -> None:
    """A setting that the model has no use for must not pass for a change that was mapped."""
    own = [each for each in known if each.setting == recipe.setting]
    if all(each.key != recipe.key and each.value != recipe.value for each in own):
        fitted = ", ".join(dict.fromkeys(Path(each.value).name for each in own)) or "none"
        raise InputError(
            f"{option(recipe.setting, recipe.value)} gives no layer of the model. The fit had: "
            f"{fitted}. A projection needs that setting only for another file of the same name."
        )


def _file_for(
    recipe: Recipe,
    given: Recipe | None,
    folders: Sequence[Path],
    offered: Sequence[Band],
    present: Any,
) -> tuple[Path, str]:
    """The file that is given now, or the scenario's own of the same name, or else the fit's."""
    assert recipe.file
    name, typed = recipe.file.name, recipe.file.parts
    if given and given.file and given.file.parts[-len(typed) :] != typed:
        return given.file, f"{recipe.name} is made from {given.file.name}, as given."
    for folder in dict.fromkeys(folders):
        if (folder / name).exists():
            return folder / name, f"{recipe.name} is made from {name} in {folder.absolute().name}."
    # The fit's path starts from a folder that is likely to be above some of the layers.
    paths = [getattr(each, "file", each) for each in (*listed(present), *offered[:1])]
    above = [up for path in paths if isinstance(path, Path) for up in path.absolute().parents]
    for file in (given and given.file, recipe.file, *(up / recipe.file for up in above)):
        if file and file.exists():
            return file, f"{recipe.name} is taken as unchanged, from the fit's {name}."
    raise InputError(
        f"The model needs {recipe.name}, which was made from {recipe.source}. Give that file, or "
        f"its like for this projection, as in {option(recipe.setting, Path(recipe.value).name)}."
    )
