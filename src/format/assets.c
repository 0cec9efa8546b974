#include "format/assets.h"

#define FILE_BYTES(file) ".incbin \"src/format/assets/" file "\"\n"
#define EMBED(symbol, bytes)                                                     \
	__asm__(".pushsection .rodata\n.globl " #symbol "\n" #symbol ":\n" bytes \
		".byte 0\n.popsection")

EMBED(asset_svg_css, FILE_BYTES("svg.css"));
EMBED(asset_svg_js, FILE_BYTES("svg.js"));
EMBED(asset_page_html, FILE_BYTES("page.html"));
EMBED(asset_page_css, FILE_BYTES("page.css"));
EMBED(asset_page_js, FILE_BYTES("model.js") FILE_BYTES("canvas.js") FILE_BYTES("flame.js")
			     FILE_BYTES("time.js") FILE_BYTES("page.js"));
