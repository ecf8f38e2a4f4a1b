import js from "@eslint/js";

export default [
  js.configs.recommended,
  {
    rules: {
      "eqeqeq": "error",
      "max-len": ["error", 120],
      "no-eval": "error",
      "no-shadow": "error",
      "prefer-const": ["error", { destructuring: "all" }],
      // A name in a run must never be parsed as HTML.
      "no-restricted-properties": ["error",
        ...["innerHTML", "outerHTML", "insertAdjacentHTML", "write"].map((property) => ({ property }))],
    },
  },
  // tsc knows the browser's names.
  { files: ["cli/html/page/*.js"], rules: { "no-undef": "off" } },
  {
    files: ["tests/**/*.js"],
    languageOptions: {
      globals: Object.fromEntries(["console", "document", "getComputedStyle", "history", "KeyboardEvent", "location",
        "MouseEvent", "performance", "process", "requestAnimationFrame", "setTimeout", "URL"]
        .map((name) => [name, "readonly"])),
    },
  },
];
