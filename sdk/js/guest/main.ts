// The entry of a built plugin: completes the engine, loads the author's code and exports it.

import "./normalize.ts";
import "./date.ts";
import "./fetch.ts";
import "./regexp.ts";
import "./collation.ts";
import "./locale.ts";
import "toolcrib:intl";

import { evaluate } from "toolcrib:app";

import type { Exports } from "../src/bind.ts";
import type { Unfinished } from "../src/errors.ts";
import type { HostContext } from "../src/wire.ts";
import { explainTrap } from "./tasks.ts";
import { beginCall, forgetUses, neededCall } from "./top-level.ts";
import { frames, trace } from "./trace.ts";

/** Tells build/snapshot.mjs, which reads this output, how the top level went. */
function report(outcome: { error: string } | { uses: string; place?: string }): void {
  console.log(`\ntoolcrib-report ${JSON.stringify(outcome)}`);
}

/** Runs the top level ahead of time, unless it turns out to need a call's surroundings. */
async function evaluateAhead(): Promise<Exports | undefined> {
  try {
    const exports = await evaluate();
    if (!neededCall()) {
      await exports.warmUp();
      forgetUses();
      return exports;
    }
  } catch (error) {
    if (!neededCall()) report({ error: trace(error) });
  }
  const use = neededCall();
  if (use) report({ uses: use.message, place: frames(use)[0]?.place });
  return undefined;
}

let loaded = await evaluateAhead();

async function load(): Promise<Exports> {
  beginCall();
  // A promise that the top level left running may have needed a call after `evaluateAhead`.
  if (loaded && !neededCall()) return loaded;
  forgetUses();
  try {
    return (loaded = await evaluate());
  } catch (error) {
    return explainTrap(error, `the plugin's top level threw ${String(error)}`);
  }
}

function operation<Name extends "call" | "list" | "read" | "get" | "complete">(name: Name) {
  return async (context: HostContext, ...rest: unknown[]) => {
    const exports = await load();
    try {
      return await Reflect.apply(exports[name], undefined, [context, ...rest]);
    } catch (error) {
      const { cause, isExpected } = error as Unfinished;
      if (!isExpected) console.error(trace(cause));
      throw error;
    }
  };
}

export const about = { describe: async () => (await load()).manifest };
export const tools = { describe: async () => (await load()).tools, call: operation("call") };
export const prompts = { describe: async () => (await load()).prompts, get: operation("get") };
export const completions = { complete: operation("complete") };
export const resources = {
  describe: async () => (await load()).offer,
  listPage: operation("list"),
  read: operation("read"),
};
