#!/usr/bin/env node
// Put the commands of the repository's own packages into `node_modules/.bin`, as their manifests name them now.
// The environment is installed without the repository's source, so no package manager has made them.
// A command never takes the name of another program.
const fs = require("fs");
const path = require("path");

const REPOSITORY = "@REPOSITORY@";
const MARK = "# A command of one of the repository's own packages.";
const links = path.join(process.env.COMMITARENA_ENV, "links");

// Each `node_modules` folder of the environment, as a path from the repository.
function moduleFolders(folder) {
  return fs.readdirSync(path.join(links, folder), { withFileTypes: true }).flatMap((entry) => {
    const inner = path.join(folder, entry.name);
    if (entry.name === "node_modules") return [inner];
    return entry.isDirectory() ? moduleFolders(inner) : [];
  });
}

// The repository's own packages are linked by relative paths, and installed ones by absolute paths.
function ownPackages(folder) {
  return fs.readdirSync(path.join(links, folder), { withFileTypes: true }).flatMap((entry) => {
    const inner = path.join(folder, entry.name);
    if (entry.isDirectory()) return ownPackages(inner);
    const target = fs.readlinkSync(path.join(links, inner));
    return path.isAbsolute(target) ? [] : [path.join(REPOSITORY, folder, target)];
  });
}

function commandsOf(folder) {
  try {
    const { name, bin } = JSON.parse(fs.readFileSync(path.join(folder, "package.json"), "utf8").replace(/^\uFEFF/, ""));
    const entries = typeof bin === "string" ? [[name, bin]] : Object.entries(bin || {});
    return entries.map(([command, file]) => [path.basename(command), path.join(folder, file)]);
  } catch {
    return []; // The tests that need this package will say what is wrong with it.
  }
}

function isOtherProgram(file) {
  if (!fs.existsSync(file)) return false;
  return !file.startsWith(REPOSITORY) || fs.lstatSync(file).isSymbolicLink() || !fs.readFileSync(file).includes(MARK);
}

function link(modules) {
  const own = ownPackages(modules);
  if (!own.length) return;
  // The installed `.bin` is read-only, so the workspace gets a folder of links to its entries.
  const bin = path.join(REPOSITORY, modules, ".bin");
  const installed = path.join(links, modules, ".bin");
  fs.rmSync(bin, { recursive: true, force: true });
  fs.mkdirSync(bin, { recursive: true });
  for (const name of fs.existsSync(installed) ? fs.readdirSync(installed) : []) {
    const entry = path.join(fs.realpathSync(installed), name);
    if (fs.existsSync(entry)) fs.symlinkSync(entry, path.join(bin, name));
  }
  const folders = [bin, ...process.env.PATH.split(":")];
  for (const [name, file] of own.flatMap(commandsOf)) {
    if (!/^\w[\w.+-]{0,200}$/.test(name) || folders.some((folder) => isOtherProgram(path.join(folder, name)))) continue;
    // An install would mark the file as executable, which here would count as a change to the repository.
    const quoted = `'${file.replace(/'/g, "'\\''")}'`;
    const script = `#!/bin/sh\n${MARK}\nif [ -x ${quoted} ]; then exec ${quoted} "$@"; fi\nexec node ${quoted} "$@"\n`;
    fs.writeFileSync(path.join(bin, name), script, { mode: 0o755 });
  }
}

moduleFolders("").forEach(link);
