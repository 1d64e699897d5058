import tailwind from "@tailwindcss/vite";
import react from "@vitejs/plugin-react";
import { defineConfig } from "vite";

export default defineConfig({
  plugins: [react(), tailwind()],
  build: {
    outDir: "../src/wirework/server/editor/bundle",
    emptyOutDir: true,
    // The page's security policy allows no data: fonts.
    assetsInlineLimit: 0,
    license: { fileName: "licenses.md" },
    reportCompressedSize: false,
    chunkSizeWarningLimit: 4096,
    // Libraries carry directives such as "use client", which mean nothing to this page.
    rolldownOptions: { checks: { moduleLevelDirective: false } },
  },
});
