// Bundles the author's code into app.js, and the runtime that loads it into main.js.

import fs from "node:fs";
import { isBuiltin } from "node:module";
import path from "node:path";

import { TraceMap, decodedMappings } from "@jridgewell/trace-mapping";
import * as esbuild from "esbuild";

import { intlSupport, plainSpaces } from "./intl.mjs";
import { BuildError, SDK } from "./project.mjs";
import {
  collationWeights,
  deferPropertyLiterals,
  normalizationTables,
  unicodeProperties,
} from "./unicode.mjs";

/** @typedef {import("./project.mjs").Project} Project */

/** What stands in for each of Node's modules. Only faithful ports: a mock would answer wrongly. */
const STAND_INS = new Map([
  ["assert", "assert/build/assert.js"],
  ["buffer", "./guest/node/buffer.ts"],
  ["crypto", "./guest/node/crypto.ts"],
  ["events", "events/events.js"],
  ["fs", "./guest/node/fs.ts"],
  ["fs/promises", "./guest/node/fs-promises.ts"],
  ["path", "path-browserify"],
  ["process", "./guest/node/process.ts"],
  ["querystring", "unenv/node/querystring"],
  ["stream", "readable-stream"],
  ["string_decoder", "string_decoder/lib/string_decoder.js"],
  ["url", "unenv/node/url"],
  ["util", "./guest/node/util.ts"],
]);

const NETWORK_MODULES = ["http", "https", "http2", "net", "tls"];

/** @type {esbuild.BuildOptions} */
const SHARED = {
  bundle: true,
  write: false,
  format: "esm",
  platform: "browser",
  conditions: ["worker", "module"],
  target: "es2024",
  legalComments: "none",
  logLevel: "silent",
};

/**
 * @param {Project} project
 * @param {string} stage
 */
export async function bundle(project, stage) {
  const { code, map } = await bundleApp(project, stage);
  // As a function, the top level can run again: see guest/top-level.ts.
  const body = `let toolcribExports; ${deferPropertyLiterals(code)}\nreturn toolcribExports;`;
  const app = `export async function evaluate() { ${body} }`;
  fs.writeFileSync(path.join(stage, "app.js"), app);

  const intl = intlSupport(project, code);
  const facts = {
    ...lineOrigins(map, project, stage),
    unicodeProperties: unicodeProperties(code),
    collation: /localeCompare|\bCollator\b/.test(code) ? collationWeights() : {},
    normalization: normalizationTables(),
    locales: intl.locales,
  };
  const factsModule = Object.entries(facts)
    .map(([name, value]) => `export const ${name} = ${JSON.stringify(value)};`)
    .join("\n");
  const runtime = await run({
    ...SHARED,
    entryPoints: [path.join(SDK, "guest/main.ts")],
    // This also drops the comments and keys that name files on this machine.
    minify: true,
    external: ["wasi:*", "toolcrib:plugin/*"],
    plugins: [
      generatedModules({ facts: factsModule, intl: intl.module }, intl.folder),
      plainSpaces,
    ],
  });
  fs.writeFileSync(path.join(stage, "main.js"), runtime[0]?.text ?? "");
}

/**
 * @param {Project} project
 * @param {string} stage
 */
async function bundleApp(project, stage) {
  const contents = `
    import { bind } from ${JSON.stringify(path.join(SDK, "src/bind.ts"))};
    import * as entry from ${JSON.stringify(project.entry)};
    toolcribExports = bind(Reflect.get(entry, "default"));`;
  const files = await run({
    ...SHARED,
    stdin: { contents, resolveDir: project.root, sourcefile: ".toolcrib/entry.js" },
    absWorkingDir: project.root,
    outfile: path.join(stage, "app.js"),
    sourcemap: "external",
    sourcesContent: false,
    // Libraries read these as they load, which would make every call load them again.
    define: { "process.env.NODE_ENV": '"production"', "process.env.NODE_DEBUG": '""' },
    inject: [path.join(SDK, "guest/node/globals.ts")],
    loader: { ".md": "text", ".csv": "text", ".html": "text", ".png": "binary", ".jpg": "binary" },
    plugins: [nodeModules()],
  });
  const text = (/** @type {string} */ ending) =>
    files.find((file) => file.path.endsWith(ending))?.text ?? "";
  return { code: text(".js"), map: text(".map") };
}

/** @param {esbuild.BuildOptions} options */
async function run(options) {
  try {
    const { outputFiles = [], warnings } = await esbuild.build(options);
    process.stderr.write((await esbuild.formatMessages(warnings, { kind: "warning" })).join(""));
    return outputFiles;
  } catch (error) {
    const { errors } = /** @type {esbuild.BuildFailure} */ (error);
    if (!errors) throw error;
    throw new BuildError((await esbuild.formatMessages(errors, { kind: "error" })).join(""));
  }
}

/** @returns {esbuild.Plugin} */
function nodeModules() {
  return {
    name: "toolcrib",
    setup(build) {
      build.onResolve({ filter: /^toolcrib$/ }, () => ({ path: path.join(SDK, "src/index.ts") }));
      build.onResolve({ filter: /^[a-z_][\w:/]*$/ }, async (request) => {
        const { path: specifier, kind, resolveDir, importer, pluginData } = request;
        if (pluginData || !isBuiltin(specifier)) return undefined;
        const name = specifier.replace(/^node:/, "");
        const standIn = STAND_INS.get(name);
        if (standIn) {
          const { path: file, errors } = await build.resolve(standIn, { kind, resolveDir: SDK });
          return { path: file, errors, sideEffects: false };
        }
        // A package may bring its own stand-in, or switch the module off in its `browser` field.
        const own = await build.resolve(specifier, {
          kind,
          resolveDir,
          importer,
          pluginData: true,
        });
        return own.errors.length || own.external ? { errors: [unavailable(name)] } : undefined;
      });
    },
  };
}

/** @param {string} name */
function unavailable(name) {
  const hint = NETWORK_MODULES.includes(name)
    ? "A plugin reaches the network through fetch()."
    : `Of Node's modules, a plugin has ${[...STAND_INS.keys()].join(", ")}.`;
  return { text: `node:${name} is not available in a plugin`, notes: [{ text: hint }] };
}

/**
 * @param {Record<string, string>} modules the source of each `toolcrib:NAME`
 * @param {string} resolveDir
 * @returns {esbuild.Plugin}
 */
function generatedModules(modules, resolveDir) {
  return {
    name: "generated",
    setup(build) {
      build.onResolve({ filter: /^toolcrib:app$/ }, () => ({ path: "./app.js", external: true }));
      build.onResolve({ filter: /^toolcrib:\w+$/ }, (request) => ({
        path: request.path.replace("toolcrib:", ""),
        namespace: "generated",
      }));
      build.onLoad({ filter: /^/, namespace: "generated" }, (module) => ({
        contents: modules[module.path],
        resolveDir,
      }));
    },
  };
}

/**
 * Where each line of the bundle came from. The SDK's own lines have no origin.
 * @param {string} json a source map
 * @param {Project} project
 * @param {string} stage
 */
function lineOrigins(json, project, stage) {
  const map = new TraceMap(json);
  const sources = map.sources.map((source) =>
    path.relative(project.root, path.resolve(stage, source ?? "")).replaceAll(path.sep, "/"),
  );
  const origins = decodedMappings(map).map(([segment]) => {
    const [, source, line] = segment ?? [];
    if (source === undefined || line === undefined) return null;
    return sources[source]?.includes(".toolcrib/") ? null : [source, line + 1];
  });
  return { sources, origins };
}
