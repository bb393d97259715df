"""The generator of the reference. `make lint` checks that its pages are up to date."""

import pytest
import yaml
from harness import ROOT, reference
from markdown_it import MarkdownIt


def html(markdown):
    return MarkdownIt().enable("table").render(markdown)


def give_role(root, options):
    path = root / "roles/demo/meta/argument_specs.yml"
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(yaml.safe_dump({"argument_specs": {"main": {"short_description": "Demo", "options": options}}}))


@pytest.mark.parametrize(
    ("source", "shown"),
    [
        ("V(auto) or O(state=absent)", "<code>auto</code> or <code>state=absent</code>"),
        (["See RV(path).", "Set E(HOME)."], "See <code>path</code>. Set <code>HOME</code>."),
        ("M(gpunode.provision.mig)", '<a href="modules.md#mig"><code>mig</code></a>'),
        ("P(gpunode.provision.gpu#role)", '<a href="variables.md#gpu"><code>gpu</code></a>'),
        ("M(ansible.builtin.apt)", "<code>ansible.builtin.apt</code>"),
        ("*.run or _a_ in <dir>, and `b_*`", "*.run or _a_ in &lt;dir&gt;, and <code>b_*</code>"),
        ("C(a `b`)", "<code>a `b`</code>"),
    ],
)
def test_ansibles_markup_becomes_markdown_and_other_text_stays_text(source, shown):
    assert html(reference.prose(source)) == f"<p>{shown}</p>\n"


def test_broken_markup_is_refused():
    with pytest.raises(reference.ManualError, match="not a FQCN"):
        reference.prose("M(mig)")


def test_a_row_has_the_type_the_default_and_the_choices_and_nested_options_follow(tmp_path):
    inner = {"on": {"description": "On.", "type": "bool", "default": False}}
    outer = {"description": "C(a|b).", "type": "list", "elements": "dict", "required": True, "options": inner}
    give_role(tmp_path, {"demo_a": outer, "demo_b": {"description": "B.", "choices": ["", "x"], "default": None}})
    assert reference.variables_page(tmp_path).splitlines()[-3:] == [
        r"| `demo_a` | list of dict | **Required** | `a\|b`. |",
        "| `demo_a.on` | bool | `false` | On. |",
        '| `demo_b` | str |  | B. Choices: `""`, `x`. |',
    ]


def test_a_module_has_the_options_of_its_fragments_and_private_modules_are_left_out():
    page = reference.modules_page(ROOT)
    section = page.partition("\n## cdi_spec\n")[2].partition("\n## ")[0]
    for expected in ("| `kind` |", "| `generator` | str |  | `nvidia-ctk`", "provision.cdi_spec:", "| `devices` |"):
        assert expected in section
    assert "\n## _" not in page


def test_the_check_fails_until_the_pages_are_written_again(tmp_path, monkeypatch):
    monkeypatch.setattr(reference, "read_modules", lambda _root: {})
    (tmp_path / reference.FOLDER).mkdir(parents=True)
    for description in ("The pages are missing.", "One page is stale."):
        give_role(tmp_path, {"demo_a": {"description": description}})
        with pytest.raises(reference.ManualError, match=r"variables\.md.*Run `make docs`"):
            reference.check(tmp_path)
        reference.write(tmp_path)
        reference.check(tmp_path)
