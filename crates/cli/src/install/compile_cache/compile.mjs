// Has Node compile a program and the modules that it names, and prints Node's compile cache as one file. With it
// go `imports.cjs`, whose source is the last argument, and the table that it reads.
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

const [tree, program, hook] = process.argv.slice(1);
// Where Node lacks one of these, `require` would look for a package of that name, and run it.
const internal = /** @type {(name: string) => any} */ (process.getBuiltinModule);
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

/**
 * Whether a module is in the tree, or is a public one of Node's. Node runs its own modules as it loads them, and in
 * this process, unlike in a launch, their names include the internal ones.
 * @param {string} url
 * @returns {boolean}
 */
function isAllowed(url) {
  return url.startsWith(`${pathToFileURL(tree).href}/`) || /^node:(?!internal\/)/.test(url);
}

/**
 * Where the program's static imports lead. There is no table unless they all link, and are all allowed.
 * @returns {Promise<Record<string, [string, string?]>>}
 */
async function staticImports() {
  const { registerHooks } = internal("node:module");
  if (!registerHooks) return {};
  // The first import cannot be linked, so Node resolves and loads the rest, and then runs nothing.
  const url = JSON.stringify(pathToFileURL(program).href);
  const source = `import { unlinkable } from "data:text/javascript,"; import ${url};`;
  const root = `data:text/javascript,${encodeURIComponent(source)}`;
  /** @type {Record<string, [string, string?]>} */
  const imports = {};
  // The hook is never removed, because Node goes on loading the other imports after one has failed.
  registerHooks({
    /** @type {(specifier: string, context: any, next: Function) => unknown} */
    resolve(specifier, context, next) {
      const found = next(specifier, context);
      const { parentURL, conditions } = context;
      if (parentURL === import.meta.url || parentURL === root) return found;
      if (!isAllowed(found.url)) throw new Error(`${found.url} is not a part of the program`);
      if (conditions.includes("import")) imports[`${parentURL} ${specifier}`] = [found.url, found.format];
      return found;
    },
  });
  const failure = await import(root).catch(String);
  return failure.includes("export named 'unlinkable'") ? { ...imports } : {};
}

const imports = await staticImports();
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
if (Object.keys(imports).length > 0) {
  const table = JSON.stringify({ node: process.version, program, imports });
  all.unshift({ name: "imports.json", bytes: Buffer.from(table) }, { name: "imports.cjs", bytes: Buffer.from(hook) });
}
const kept = all.filter(({ bytes }) => (room -= bytes.length) >= 0);
const sizes = kept.map(({ name, bytes }) => [name, bytes.length]);
process.stdout.write(`${JSON.stringify({ node: { folder: path.basename(folder), files: sizes } })}\n`);
for (const { bytes } of kept) process.stdout.write(bytes);
