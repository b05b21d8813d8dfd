// Writes built/, which is committed so that cargo needs no Node.
import { readFileSync } from "node:fs";
import { build } from "esbuild";

await build({
  entryPoints: [
    { in: "src/main.tsx", out: "console" },
    { in: "src/style/index.css", out: "console" },
  ],
  outdir: "built",
  bundle: true,
  minify: true,
  target: "es2023",
  banner: { js: `/*! Includes Preact.\n${readFileSync("node_modules/preact/LICENSE", "utf8")}*/` },
});
