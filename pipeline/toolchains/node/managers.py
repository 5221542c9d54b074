"""npm, pnpm, yarn and bun: which version reads a lock, and how each is told to install."""

import re
from dataclasses import dataclass

LOCKS = {
    "pnpm-lock.yaml": "pnpm",
    "yarn.lock": "yarn",
    "bun.lock": "bun",
    "bun.lockb": "bun",
    "npm-shrinkwrap.json": "npm",
    "package-lock.json": "npm",
}
_PNPM_FOR_LOCK = {"5.3": "6", "5.4": "7", "6.0": "8", "6.1": "8"}
_YARN_FOR_LOCK = {"4": "2", "5": "3", "6": "3"}


@dataclass(frozen=True)
class Manager:
    name: str
    version: str = ""
    """Empty for npm, which comes with Node.js."""

    @property
    def _berry(self) -> bool:
        return self.name == "yarn" and self.version.partition(".")[0] != "1"

    @property
    def package(self) -> str:
        return f"{'@yarnpkg/cli-dist' if self._berry else self.name}@{self.version}"

    def install(self, frozen: bool, scripts: bool) -> list[str]:
        if self._berry:
            return ["yarn", "install", "--immutable" if frozen else "--no-immutable"]
        argv = [self.name, "ci" if frozen and self.name == "npm" else "install"]
        if self.name == "npm":
            argv += ["--include=dev"]
        elif frozen or self.name == "pnpm":
            argv += ["--frozen-lockfile" if frozen else "--no-frozen-lockfile"]
        argv += ["--ignore-engines", "--non-interactive"] if self.name == "yarn" else []
        return argv if scripts else [*argv, "--ignore-scripts"]

    def variables(self, scripts: bool) -> dict[str, str]:
        """Whatever the settings say, all packages end up in node_modules, where every runner finds them."""
        if self._berry:
            env = {"YARN_NODE_LINKER": "node-modules", "YARN_ENABLE_TELEMETRY": "0", "YARN_ENABLE_HARDENED_MODE": "0"}
            return env if scripts else {**env, "YARN_ENABLE_SCRIPTS": "0"}
        options = {"engine_strict": "false"}
        if self.name == "pnpm":
            off = ("enable_global_virtual_store", "strict_dep_builds", "manage_package_manager_versions")
            options |= dict.fromkeys((*off, "package_manager_strict"), "false")
        return {f"{tool}_config_{key}": value for key, value in options.items() for tool in ("npm", "pnpm")}


def manager_for(lock: str | None, content: bytes, named: str) -> Manager:
    """`named` is the manifest's `packageManager`."""
    name = LOCKS.get(lock or "", "npm")
    if name == "npm":
        return Manager(name)
    if found := re.match(rf"{name}@(\d+\.\d+\.\d+[\w.-]*)", named):
        return Manager(name, found[1])
    head = content[:1000].decode(errors="replace")
    if name == "pnpm":
        found = re.search(r"lockfileVersion: ['\"]?([\d.]+)", head)
        return Manager(name, _PNPM_FOR_LOCK.get(found[1] if found else "", "10"))
    if name == "yarn" and (found := re.search(r"__metadata:\s+version: (\d+)", head)):
        return Manager(name, _YARN_FOR_LOCK.get(found[1], "4"))
    return Manager(name, "1")
