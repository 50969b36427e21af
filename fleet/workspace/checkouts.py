"""Workspaces that hold a project as it was at a past commit, and show nothing of what came after.

Such a checkout has a git repository of its own, with one commit. It is *lent* the dependencies that are
installed in the user's checkout, the rest of which the sandbox hides.
"""

import functools
import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from fleet.store.disk import writing
from fleet.store.secrets import Secrets
from fleet.types.errors import FleetError
from fleet.types.home import HomeConfig
from fleet.types.project import Project
from fleet.types.work import FileChange, FileState, Patch
from fleet.workspace.blobs import BlobStore
from fleet.workspace.bounds import Bounds
from fleet.workspace.copies import Workspace, WorkspaceContext, open_workspace
from fleet.workspace.copy_repository import write_repository
from fleet.workspace.environment import Environment
from fleet.workspace.git_trees import GitTrees, TreeContents
from fleet.workspace.history import History
from fleet.workspace.interpreters import is_virtual
from fleet.workspace.listing import Listing, Scanner
from fleet.workspace.node_modules import NODE_MODULES, link_packages, setup_packages
from fleet.workspace.own_installs import node_installs, python_installs
from fleet.workspace.paths import below, folders_of, prefixes, within
from fleet.workspace.repository import read_index
from fleet.workspace.tree import Files, Snapshot, Tree, compare

# The only build products that are lent. Any other was made from the latest source, and could show it.
_VERSION_FILES = ("_version.py", "version.py", "__version__.py")


@dataclass(frozen=True, eq=False)
class CheckoutContext(WorkspaceContext):
    """The context of a past checkout. `patch_to` returns the project's changes from there to a commit."""

    patch_to: Callable[[str], Patch]


class Checkouts:
    """Makes past checkouts of one project. Each lies under `scratch`, and none can see another."""

    def __init__(
        self, project: Path, home: HomeConfig, keys: Secrets, scratch: Path, test: str | None = None
    ) -> None:
        self.history = History(project)
        self._project, self._top = project.resolve(), self.history.top
        self._home, self._keys, self._scratch = home, keys, scratch
        self._bounds = Bounds(self._project, home.protected)
        if self._bounds.protects(""):
            raise FleetError(f"{project} is one of the home's own folders. Name the project's folder.")
        self._real = Environment(self._bounds, scratch, home.project.for_run(home.env, test))

    def open(self, commit: str, folder: Path, files: Path | None = None) -> Workspace:
        """Lay out the project's files at a commit in `folder`, and return them as a workspace.

        With `files`, the project is what that folder holds, and the commit gives only what lies around it.
        """
        self.history.require(commit)
        top, prefix = folder / "workspace", self.history.prefix
        protected = (*self._home.protected, *(self._moved(place, top) for place in self._home.protected))
        with writing(folder):
            (top / prefix).mkdir(parents=True)
            plain = open_workspace(
                top / prefix,
                store=folder / "run",
                protected=protected,
                sandbox=self._home.sandbox,
                keys=self._keys,
            ).context
            trees = GitTrees(self.history.git, "", Bounds(top, protected), plain.blobs, folder)
            contents = trees.read(commit, self._is_needed)
            if files:
                around = {path: each for path, each in contents.files.items() if not path.startswith(prefix)}
                own = {prefix + path: each for path, each in _read_folder(files, plain.blobs).items()}
                contents = replace(contents, files=around | own)
            self._lay_out(contents, top, plain)

        def patch_to(later: str) -> Patch:
            self.history.require(later)
            patch = compare(contents.files, trees.read(later, self._is_needed).files)
            inside = (each for each in patch if each.path.startswith(prefix))
            return tuple(
                FileChange(each.path.removeprefix(prefix), each.before, each.after) for each in inside
            )

        context = replace(plain, environment=self._environment(plain, top))
        return Workspace(top / prefix, CheckoutContext(**vars(context), patch_to=patch_to))

    def _lay_out(self, contents: TreeContents, top: Path, context: WorkspaceContext) -> None:
        files, folders = dict(contents.files), folders_of(contents.files)
        free = [path for path in self._lent if not within(path, files) and path not in folders]
        packages = [path for path in free if path.rpartition("/")[2] == NODE_MODULES]
        # As links that the new repository tracks, they reach every copy, whatever the project ignores.
        files |= {
            path: FileState(context.blobs.add(bytes(self._top / path)), "link")
            for path in free
            if path not in packages
        }
        Tree(top, context.blobs).lay_out(Listing(), files, frozenset(), ())
        copied = setup_packages(top / path for path in files if "vite" in path)
        for path in packages:
            link_packages(self._top / path, top / path, self._top / path, self._top, copied)
        write_repository(top / ".git", Snapshot(files, frozenset(), frozenset(packages)), context.blobs)

    def _environment(self, context: WorkspaceContext, top: Path) -> Environment:
        real, root = self._real, top / self.history.prefix
        own, others = real.editable
        imports = {named: self._moved(place, top) for named, place in own.items()}
        # A sibling project is imported from the checkout too, and so is this one if a copy was installed.
        beside = [place for place in others if place.is_relative_to(self._top)]
        for place in beside:
            folder = place.parent if place.is_file() or (place / "__init__.py").exists() else place
            imports[folder] = self._moved(folder, top)
        if self._python_installs:
            imports[self._project] = root / "src" if (root / "src").is_dir() else root
        # A relative path stays relative, since tools follow it from a copy too.
        read = [self._moved(place, top) for place in real.read_setting]
        settings = replace(
            real.project,
            read=tuple(
                os.path.relpath(each, root) if each.is_relative_to(top) else str(each) for each in read
            ),
            env={
                name: value
                and os.pathsep.join(self._moved_text(each, top) for each in value.split(os.pathsep))
                for name, value in real.project.env.items()
            },
        )
        return _CheckoutEnvironment(
            context,
            settings,
            real,
            editable=(imports, [self._moved(place, top) for place in others]),
            lent=[self._top / path for path in self._lent],
            hidden=self._hidden,
        )

    def _moved(self, place: Path, top: Path) -> Path:
        """Return where a place in the user's repository is in a checkout. Any other place stays."""
        inner = below(place, self._top)
        return place if inner is None else top / inner

    def _moved_text(self, text: str, top: Path) -> str:
        return str(self._moved(Path(text), top)) if Path(text).is_relative_to(self._top) else text

    def _is_needed(self, path: str) -> bool:
        """Return whether a checkout holds this path of the repository. Most of a monorepo is left out."""
        folder, _, name = path.rpartition("/")
        applies = name == ".gitignore" and self.history.prefix.startswith(f"{folder}/" if folder else "")
        return path.startswith(self.history.prefix) or applies or within(path, self._neighbours)

    @functools.cached_property
    def _neighbours(self) -> set[str]:
        """The paths of the repository that the project's commands read."""
        return {path for place in self._real.sources if (path := below(place, self._top))}

    @functools.cached_property
    def _lent(self) -> list[str]:
        return sorted(
            path for path in set(self._dependencies()) if not set(prefixes(path)[:-1]) & {NODE_MODULES}
        )

    def _dependencies(self) -> Iterator[str]:
        """Yield the paths of the repository that git does not hold, and that the project needs to run."""
        prefix, (tracked, submodules) = self.history.prefix, read_index(self._project)
        for path in Scanner(self._project, self._bounds, tracked, submodules).listing().borrowed:
            is_package = path.rpartition("/")[2] in (NODE_MODULES, "vendor", *_VERSION_FILES)
            if is_package or path in submodules or is_virtual(self._project / path):
                yield prefix + path
        yield from (prefix + path for path in self._real.borrowed_by_setting(set(tracked)))
        yield from filter(None, (below(place, self._top) for place in self._real.monorepo.hoisted))
        for path in self._neighbours:
            if path.startswith(prefix):
                continue
            if not self.history.git.run("ls-files", "--", f":(literal){path}"):
                yield path
            elif (self._top / path / NODE_MODULES).is_dir():
                yield f"{path}/{NODE_MODULES}"

    @functools.cached_property
    def _python_installs(self) -> list[Path]:
        return list(python_installs(self._project, self._real.python))

    @functools.cached_property
    def _hidden(self) -> set[Path]:
        packages = [self._top / path for path in self._lent if path.endswith(NODE_MODULES)]
        copies = [*self._python_installs, *node_installs(self._project, packages)]
        return {self._scratch, *self.history.places(), *copies, *(place.resolve() for place in copies)}


def _read_folder(folder: Path, blobs: BlobStore) -> Files:
    places = (each for each in folder.rglob("*") if each.is_symlink() or each.is_file())
    files, _ = Tree(folder, blobs).read(Listing([each.relative_to(folder).as_posix() for each in places]))
    return files


class _CheckoutEnvironment(Environment):
    """The environment of a past checkout: the tools of the `real` one, with the later code `hidden`."""

    def __init__(
        self,
        context: WorkspaceContext,
        project: Project,
        real: Environment,
        *,
        editable: tuple[dict[Path, Path], list[Path]],
        lent: list[Path],
        hidden: set[Path],
    ) -> None:
        super().__init__(context.bounds, context.copies, project)
        self.python, self.toolchains, self.editable = real.python, real.toolchains, editable
        self.private = self.private | hidden
        # A virtual environment is shown as the interpreter's installation, if it is the one in use.
        shown = [*self.sources, *(place for place in lent if not is_virtual(place))]
        self.sources = [place for place in shown if place not in hidden]
