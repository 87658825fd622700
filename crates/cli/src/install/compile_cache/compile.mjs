// Has Node compile a program and the modules that it names, and prints Node's compile cache as one file.
//
// None of those modules runs, so the bytecode is only ever what Node makes of their source. Node has no public way
// to fill its cache without running a module. With a Node whose internals differ, this fails and no cache is kept.
import fs from "node:fs";
import module from "node:module";
import path from "node:path";
import { fileURLToPath, pathToFileURL } from "node:url";

// Every launch pays for the whole cache, and the modules that are furthest from the program are the least used.
const MAX_FILES = 1500;
const MAX_BYTES = 16 << 20;

// This also matches in comments and strings, which costs only a few entries that are never read.
const SPECIFIER = /\b(?:(require)\s*\(|from|import(?:\s*\()?)\s*["']([^"'\s]{1,300})["']/g;

const [tree, program] = process.argv.slice(1);
const internal = module.createRequire(program);
const { compileFunctionForCJSLoader } = internal("internal/test/binding").internalBinding("contextify");
const { compileSourceTextModule } = internal("internal/modules/esm/utils");
const loader = internal("internal/modules/esm/loader").getOrInitializeCascadedLoader();

/**
 * Whether the nearest `package.json` says that the `.js` files in a folder are ES modules.
 * @param {string} folder
 * @returns {boolean}
 */
function holdsModules(folder) {
  const file = path.join(folder, "package.json");
  if (fs.existsSync(file)) return JSON.parse(fs.readFileSync(file, "utf8")).type === "module";
  return folder !== tree && holdsModules(path.dirname(folder));
}

/**
 * @param {string} file
 * @param {string} source
 */
function compile(file, source) {
  const isModule = file.endsWith(".mjs") || (!file.endsWith(".cjs") && holdsModules(path.dirname(file)));
  if (isModule || compileFunctionForCJSLoader(source, file, false, true).canParseAsESM) {
    compileSourceTextModule(pathToFileURL(file).href, source.replace(/^\uFEFF/, ""), loader);
  }
}

const files = new Set([fs.realpathSync(program)]);
for (const file of files) {
  const source = fs.readFileSync(file, "utf8");
  try {
    compile(file, source);
  } catch {
    // A launch reports a module that does not compile, if it ever loads it.
    continue;
  }
  const [{ resolve }, parent] = [module.createRequire(file), pathToFileURL(file).href];
  for (const [, isRequired, name] of source.matchAll(SPECIFIER)) {
    try {
      const found = isRequired ? resolve(name) : fileURLToPath(import.meta.resolve(name, parent));
      const isScript = found.startsWith(tree + path.sep) && /\.[cm]?js$/.test(found);
      if (isScript && files.size < MAX_FILES && fs.statSync(found).isFile()) files.add(found);
    } catch {
      // It is built in, optional, or no module's name at all.
    }
  }
}

const { flushCompileCache, getCompileCacheDir } = internal("node:module");
flushCompileCache();
const folder = getCompileCacheDir();
let room = MAX_BYTES;
const all = fs.readdirSync(folder).map((name) => ({ name, bytes: fs.readFileSync(path.join(folder, name)) }));
const kept = all.filter(({ bytes }) => (room -= bytes.length) >= 0);
const sizes = kept.map(({ name, bytes }) => [name, bytes.length]);
process.stdout.write(`${JSON.stringify({ node: { folder: path.basename(folder), files: sizes } })}\n`);
for (const { bytes } of kept) process.stdout.write(bytes);
