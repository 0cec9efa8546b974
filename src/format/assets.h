/* The files in src/format/assets/, embedded at build time. */
#pragma once

extern const char asset_svg_css[], asset_svg_js[], asset_page_html[], asset_page_css[];

/* The page's scripts, one after another. */
extern const char asset_page_js[];
