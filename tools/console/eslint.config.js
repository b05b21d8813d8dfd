import js from "@eslint/js";
import hooks from "eslint-plugin-react-hooks";
import typescript from "typescript-eslint";

// All that is shown goes through Preact as text.
const markup = /^(dangerouslySetInnerHTML|innerHTML|outerHTML|insertAdjacentHTML)$/;

export default typescript.config(
  { ignores: ["built", "test-results"] },
  js.configs.recommended,
  typescript.configs.recommended,
  {
    files: ["src/**"],
    extends: [typescript.configs.recommendedTypeChecked],
    languageOptions: { parserOptions: { projectService: true } },
    plugins: { hooks },
    rules: {
      "hooks/rules-of-hooks": "error",
      "@typescript-eslint/no-misused-promises": ["error", { checksVoidReturn: { attributes: false } }],
      "no-restricted-syntax": ["error", `Identifier[name=${markup}]`, `JSXIdentifier[name=${markup}]`],
    },
  },
);
