// @ts-check
import js from "@eslint/js";
import { defineConfig, globalIgnores } from "eslint/config";
import globals from "globals";

// The files that are older than these checks. Take a name off when its file is rewritten, and never add one.
const UNCHECKED_PAGE_FILES = `
  api atlas backdrop bindings blueprint controls crest device dom gallery game gamepad hint hud invite keyboard
  kinds lobby main marks memory menu meters minimap mouse news notices overlay peer points problems projector
  room screen sound status stream timeline tunes tunnel upscaler walker wire`;
const UNCHECKED = [
  ...UNCHECKED_PAGE_FILES.trim().split(/\s+/).map((name) => `agora_ray/server/page/${name}.js`),
  "agora_ray/client/widget.js",
  "tests/accept/gauge.js",
  "tests/browser/{rehearsal,scroll,spy}.js",
];

/**
 * With `checkJs`, tsc would also check every older file that a new one imports. So each new file opts in.
 * @type {import("eslint").Rule.RuleModule}
 */
const requireTsCheck = {
  create: (context) => ({
    Program(node) {
      if (context.sourceCode.lines[0].trim() !== "// @ts-check") {
        context.report({ node, message: "Start the file with `// @ts-check`, so that its JSDoc types are checked." });
      }
    },
  }),
};

export default defineConfig([
  globalIgnores([".*/", "runs/", "build/", "dist/", "shared/", ...UNCHECKED]),
  js.configs.recommended,
  {
    languageOptions: { globals: globals.browser },
    plugins: { agora: { rules: { "require-ts-check": requireTsCheck } } },
    rules: { "agora/require-ts-check": "error" },
  },
]);
