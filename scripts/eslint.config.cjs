// scripts/lint.d/javascript.sh puts these packages on NODE_PATH.
const { configs } = require("@eslint/js");
const globals = require("globals");

module.exports = [
  configs.recommended,
  { files: ["crates/export/page/*.js"], languageOptions: { globals: globals.browser } },
  // `remembered` compares arguments that its function need not read.
  { files: ["crates/export/page/*.js"], rules: { "no-unused-vars": ["error", { argsIgnorePattern: "^_$" }] } },
  { files: ["**/*.cjs"], languageOptions: { globals: globals.node } },
];
