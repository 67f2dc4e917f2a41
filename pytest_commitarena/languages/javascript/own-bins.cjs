#!/usr/bin/env node
// Put the commands of the repository's own packages into `node_modules/.bin`, as their manifests name them now.
// No package manager can do that here: it lacks its store, and would let a change take the name of another program.
const fs = require("fs");
const path = require("path");

const REPOSITORY = "@REPOSITORY@";
const MARK = "# A command of one of the repository's own packages.";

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

for (const [modules, own] of Object.entries(require(path.join(process.env.COMMITARENA_ENV, "own-packages.json")))) {
  const bin = path.join(REPOSITORY, modules, ".bin");
  const folders = [bin, ...process.env.PATH.split(":")];
  fs.mkdirSync(bin, { recursive: true });
  for (const [name, file] of own.flatMap((folder) => commandsOf(path.join(REPOSITORY, folder)))) {
    if (!/^\w[\w.+-]{0,200}$/.test(name) || folders.some((folder) => isOtherProgram(path.join(folder, name)))) continue;
    // An install would mark the file as executable, which here would count as a change to the repository.
    const quoted = `'${file.replace(/'/g, "'\\''")}'`;
    const script = `#!/bin/sh\n${MARK}\nif [ -x ${quoted} ]; then exec ${quoted} "$@"; fi\nexec node ${quoted} "$@"\n`;
    fs.writeFileSync(path.join(bin, name), script, { mode: 0o755 });
  }
}
