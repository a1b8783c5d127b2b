/**
 * Gathers a workflow's files for the server, which reads none from its own disk.
 *
 * No included file outside the workflow's folder is read, whatever links point there. Everything
 * else about the files is left for the server to judge, since its faults come with line numbers.
 */

import { isUtf8 } from "node:buffer";
import { readFile, realpath, stat } from "node:fs/promises";
import { basename, dirname, isAbsolute, join, posix, relative } from "node:path";
import { fileURLToPath } from "node:url";
import { ThreadleError } from "./errors.js";
import type { WorkflowSource } from "./generated/threadle/v1/workflow.js";

/** A workflow that includes no files. */
export function workflowFromText(text: string): WorkflowSource {
  return { files: [{ path: "workflow.yaml", text }] };
}

/** Reads a workflow and every file that it includes. */
export async function workflowFromFile(path: string | URL): Promise<WorkflowSource> {
  const main = path instanceof URL ? fileURLToPath(path) : path;
  const texts = new Map([[basename(main), await readText(main)]]);
  const folder = await realpath(dirname(main));
  // Iterating a Map also visits the entries that are added meanwhile.
  for (const [parent, text] of texts) {
    if (parent !== basename(main) && !/\.(ya?ml|json)$/i.test(parent)) continue;
    for (const target of await includes(text)) {
      const name = posix.join(posix.dirname(parent), target.replaceAll("\\", "/"));
      if (texts.has(name)) continue;
      const file = await realpath(join(folder, name)).catch(() => undefined);
      if (isAbsolute(target) || leaves(name) || leaves(relative(folder, file ?? folder))) {
        throw invalid(
          `${parent} includes ${JSON.stringify(target)}, outside the workflow's folder`,
        );
      }
      if (file && (await stat(file)).isFile()) texts.set(name, await readText(file));
    }
  }
  return { files: Array.from(texts, ([path, text]) => ({ path, text })) };
}

function leaves(path: string): boolean {
  return isAbsolute(path) || /^\.\.($|[\\/])/.test(path);
}

async function includes(text: string): Promise<string[]> {
  if (!text.includes("!include")) return [];
  // Loaded only now, since a worker would pay for it at every start and never use it.
  const { parseDocument, visit } = await import("yaml");
  const targets: string[] = [];
  visit(parseDocument(text, { schema: "failsafe", uniqueKeys: false }), {
    Scalar(_, node) {
      if (node.tag === "!include") targets.push(String(node.value));
    },
  });
  return targets;
}

async function readText(file: string): Promise<string> {
  const bytes = await readFile(file);
  if (!isUtf8(bytes)) throw invalid(`${file} is not UTF-8 text; save it as UTF-8`);
  return bytes.toString();
}

function invalid(message: string): ThreadleError {
  return new ThreadleError("INVALID_ARGUMENT", message, "WORKFLOW_INVALID");
}
