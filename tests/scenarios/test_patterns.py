import pytest

from sdm_maxent import InputError
from sdm_maxent.scenarios.scenario import LONE, find_scenarios


@pytest.fixture
def find(tmp_path):
    """The names of each scenario's members' files, after making some empty ones."""

    def found(files, patterns, name=""):
        folder = tmp_path / "data {old} [1]"
        for file in files.split():
            (folder / file).parent.mkdir(parents=True, exist_ok=True)
            (folder / file).touch()
        scenarios = find_scenarios([folder / each for each in patterns.split()], name)
        return {
            title: {
                member: [path.relative_to(folder).as_posix() for path in paths]
                for member, paths in scenario.members.items()
            }
            for title, scenario in scenarios.items()
        }

    return found


def test_fields_of_the_name_give_scenarios_and_the_others_members(find):
    files = "w_A-1_s1_50.tif w_B_b_s1_50.tif w_A-1_s2_50.tif w_A-1_s2_50.tif.aux.xml soil.tif"
    assert find(files, "w_{gcm}_{ssp}_{year}.tif soil.tif", "{ssp} in {year}") == {
        "s1 in 50": {
            "A-1": ["w_A-1_s1_50.tif", "soil.tif"],
            "B_b": ["w_B_b_s1_50.tif", "soil.tif"],
        },
        "s2 in 50": {"A-1": ["w_A-1_s2_50.tif", "soil.tif"]},
    }


def test_a_member_may_be_a_folder_or_many_files(find):
    files = "f/A/bio1_A.tif f/A/bio2_A.tif f/B/bio1_B.tif f/B/bio1_A.tif f/notes.txt"
    assert find(files, "f/{gcm}") == {"": {"A": ["f/A"], "B": ["f/B"]}}
    assert find("", "f/{gcm}/bio*_{gcm}.tif")[""] == {
        "A": ["f/A/bio1_A.tif", "f/A/bio2_A.tif"],
        "B": ["f/B/bio1_B.tif"],
    }


def test_a_path_with_fewer_fields_serves_every_member(find):
    assert find("use_1.tif use_9.tif c_A_1.tif", "use_{s}.tif c_{g}_{s}.tif", "{s}") == {
        "1": {"A": ["use_1.tif", "c_A_1.tif"]}
    }


def test_braces_in_a_real_name_are_text(find):
    assert find("{x}.tif", "{x}.tif", "{y}") == {"{y}": {LONE: ["{x}.tif"]}}


@pytest.mark.parametrize(
    ("patterns", "name", "message"),
    [
        ("t_{g}.tif r_{g}.tif", "", r"r_B\.tif does not exist"),
        ("r_{g}.tif t_{g}.tif", "", r"r_B\.tif does not exist"),
        ("x_{g}.tif", "", "No file matches"),
        ("t_{g}.tif", "{ssp}", "name has {ssp}"),
    ],
)
def test_a_set_with_a_part_missing_is_refused(find, patterns, name, message):
    with pytest.raises(InputError, match=message):
        find("t_A.tif t_B.tif r_A.tif", patterns, name)
