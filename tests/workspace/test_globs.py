import pytest

from fleet.workspace import matches


@pytest.mark.parametrize(
    ("glob", "inside", "outside"),
    [
        ("src/**", "src/a/b.py", "src2/a.py"),
        ("src", "src/a/b.py", "lib/src/a.py"),
        ("./src/", "src/a.py", "srcs"),
        ("*.md", "a.md", "docs/a.md"),
        ("src/*", "src/.hidden", "src/a/b.py"),
        ("**/*.py", "a.py", "a.pyc"),
        ("a/**/b", "a/b", "a/xb"),
        ("**/tests", "x/tests/a.py", "x/tests.py"),
        ("*.{js,ts}", "a.ts", "a.py"),
        ("v[0-9]?", "v1a", "v1/"),
        ("app/[id].tsx", "app/[id].tsx", "app/x.tsx"),
        ("app/[lang]/**", "app/[lang]/blog/page.tsx", "app/lang/page.tsx"),
        ("app/[lang]", "app/[lang]/page.tsx", "app/l/page.tsx"),
        ("app/[[...slug]]/", "app/[[...slug]]/page.tsx", "app/slug/page.tsx"),
        ("**/[user-id]/*.{ts,tsx}", "app/(shop)/[user-id]/page.tsx", "app/[user-id]/page.css"),
        ("pages/[id].*", "pages/[id].vue", "pages/[ids].vue"),
        ("[ab]/[lang]/*", "a/[lang]/x", "c/[lang]/x"),
        ("{a,b}/**", "{a,b}/x", "c/x"),
        ("LICENSE", "LICENSE", "license"),
    ],
)
def test_a_glob_starts_at_the_workspace(glob, inside, outside):
    assert matches(inside, ["other", glob])
    assert not matches(outside, [glob])


@pytest.mark.parametrize("globs", [[], [""], ["*a" * 40 + "b"], ["**/" * 40 + "b"], ["{a,b}" * 40], ["["]])
def test_empty_and_costly_globs_match_nothing(globs):
    assert not matches("a/" * 40 + "a" * 200, globs)
