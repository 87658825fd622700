// Tells Node where the static imports of a program lead, so that it need not search the tree for them again.
//
// Node resolves all of those before it runs any module, and this hook is removed with the last of them. So the
// program never meets it, and its own loaders and later imports work as they always do.
"use strict";

/** @type {{ node: string, program: string, imports: Record<string, [string, string?]> }} */
const { node, program, imports } = JSON.parse(require("node:fs").readFileSync(`${__dirname}/imports.json`, "utf8"));

// The launcher puts this file last in NODE_OPTIONS. Taking it out keeps it from child processes and workers.
const [options, ours] = (process.env.NODE_OPTIONS ?? "").split(' --require "');
delete require.cache[__filename];
if (ours?.endsWith('/imports.cjs"')) {
  process.env.NODE_OPTIONS = options;
  const isAsRecorded = process.version === node && process.argv[1] === program && process.execArgv.length === 0;
  if (isAsRecorded && !process.env.NODE_PRESERVE_SYMLINKS) answerImports();
}

function answerImports() {
  const waiting = new Set(Object.keys(imports));
  const hooks = /** @type {any} */ (require("node:module")).registerHooks({
    /** @type {(specifier: string, context: any, next: Function) => unknown} */
    resolve(specifier, context, next) {
      const { parentURL, importAttributes } = context;
      if (!parentURL) return next(specifier, context);
      const key = `${parentURL} ${specifier}`;
      const known = imports[key];
      waiting.delete(key);
      if (!known || waiting.size === 0) hooks.deregister();
      if (!known) return next(specifier, context);
      return { url: known[0], format: known[1] ?? undefined, importAttributes, shortCircuit: true };
    },
  });
}
