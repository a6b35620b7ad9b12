import js from "@eslint/js";
import globals from "globals";
import typescript from "typescript-eslint";

const markupSinks = ["innerHTML", "outerHTML", "insertAdjacentHTML"];

export default [
  { ignores: ["target", ".tools", "clients/node/dist"] },
  js.configs.recommended,
  {
    languageOptions: { globals: globals.browser },
    rules: {
      eqeqeq: "error",
      "no-restricted-properties": [
        "error",
        ...markupSinks.map((property) => ({
          property,
          message: "Users' text must stay text.",
        })),
      ],
    },
  },
  ...typescript.configs.recommended.map((config) => ({
    ...config,
    files: ["**/*.{ts,mts}"],
  })),
  {
    files: ["tests/**", "clients/node/**", "benches/**"],
    languageOptions: { globals: globals.node },
  },
];
