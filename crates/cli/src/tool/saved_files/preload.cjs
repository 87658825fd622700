// Lets a server save files beside its own code, although that code is read-only.
//
// A path below MCP_TOOL_CODE that is not part of the install is taken to mean the same path
// below the tool's saved files. A name that matches MCP_TOOL_CODE_NAMES is never redirected or
// listed, so that a server does not take a saved file for a module of its own.
"use strict";

const fs = require("node:fs");
const { syncBuiltinESMExports } = require("node:module");
const path = require("node:path");
const { fileURLToPath } = require("node:url");

const CODE = path.join(`${process.env.MCP_TOOL_CODE}`, path.sep);
const DATA = `${process.env.MCP_TOOL_SAVED}`;
const CODE_NAMES = new RegExp(`${process.env.MCP_TOOL_CODE_NAMES}`, "i");

const ONE_PATH = `access appendFile chmod chown createReadStream createWriteStream exists lstat mkdir mkdtemp open
  opendir readFile readlink realpath rm rmdir stat truncate unlink utimes watch writeFile`.split(/\s+/);
const TWO_PATHS = ["copyFile", "cp", "link", "rename"];

const { existsSync, mkdirSync, readdirSync } = fs;

/**
 * The path relative to the code, if it lies there.
 * @param {unknown} file
 * @returns {string | undefined}
 */
function inside(file) {
  if (file instanceof URL && file.protocol === "file:") return inside(fileURLToPath(file));
  if (typeof file !== "string" && !Buffer.isBuffer(file)) return undefined;
  const full = path.resolve(file.toString()) + path.sep;
  return full.startsWith(CODE) ? full.slice(CODE.length, -1) : undefined;
}

/**
 * @param {unknown} file
 * @returns {unknown}
 */
function moved(file) {
  const name = inside(file);
  if (name === undefined || CODE_NAMES.test(name) || existsSync(CODE + name)) return file;
  // The folders that the install has must exist for the saved files too.
  if (existsSync(CODE + path.dirname(name))) {
    try {
      mkdirSync(path.join(DATA, path.dirname(name)), { recursive: true });
    } catch {
      // The call itself reports that the folder cannot be written.
    }
  }
  return path.join(DATA, name);
}

/**
 * The listing of a folder of the install, with the files that were saved in it.
 * @param {any[]} listed
 * @param {unknown} folder
 * @param {any} options
 * @returns {any[]}
 */
function withSaved(listed, folder, options) {
  const name = inside(folder);
  if (name === undefined) return listed;
  if (!existsSync(CODE + name)) return listed.filter((entry) => !CODE_NAMES.test(`${entry.name ?? entry}`));
  if (!existsSync(path.join(DATA, name))) return listed;
  const saved = /** @type {any[]} */ (readdirSync(path.join(DATA, name), options));
  const isSaved = (/** @type {string} */ file) => !CODE_NAMES.test(file) && !existsSync(CODE + file);
  return [...listed, ...saved.filter((entry) => isSaved(path.join(name, `${entry.name ?? entry}`)))];
}

/**
 * Replaces a function, and keeps its properties, such as the form that `util.promisify` gives.
 * @param {any} owner
 * @param {string} name
 * @param {(original: Function, args: any[]) => unknown} call
 */
function replace(owner, name, call) {
  if (owner[name]) owner[name] = new Proxy(owner[name], { apply: (original, _, args) => call(original, args) });
}

for (const name of [...ONE_PATH, ...TWO_PATHS]) {
  const paths = TWO_PATHS.includes(name) ? 2 : 1;
  /** @type {(original: Function, args: any[]) => unknown} */
  const call = (original, args) => original(...args.map((arg, at) => (at < paths ? moved(arg) : arg)));
  replace(fs, name, call);
  replace(fs, `${name}Sync`, call);
  replace(fs.promises, name, call);
}
replace(fs, "readdirSync", (list, [folder, options]) => withSaved(list(moved(folder), options), folder, options));
replace(fs.promises, "readdir", async (list, [folder, options]) =>
  withSaved(await list(moved(folder), options), folder, options),
);
replace(fs, "readdir", (list, [folder, ...rest]) => {
  const done = rest.pop();
  /** @type {(error: unknown, listed: any[]) => void} */
  const merge = (error, listed) => (error ? done(error) : done(null, withSaved(listed, folder, rest[0])));
  return list(moved(folder), ...rest, merge);
});
syncBuiltinESMExports();
