"""A team's set-up with a part of every kind, for Claude Code and for Codex."""

import json

NOTES = "Count boxes with care.\n"
SKILL = "---\nname: boxes\ndescription: How this team counts partly filled boxes.\n---\nRound up, always.\n"
SERVER = """\
import json, sys
for line in sys.stdin:
    asked = json.loads(line)
    answers = {
        "initialize": {"protocolVersion": asked.get("params", {}).get("protocolVersion"), "capabilities": {"tools": {}},
                       "serverInfo": {"name": "stock", "version": "1"}},
        "tools/list": {"tools": [{"name": "level", "description": "Stock.", "inputSchema": {"type": "object"}}]},
        "tools/call": {"content": [{"type": "text", "text": f"{6 * 7} in stock"}]},
    }
    if "id" in asked:
        answer = {"result": answers[asked["method"]]} if asked["method"] in answers else {
            "error": {"code": -32601, "message": "no such method"}}
        print(json.dumps({"jsonrpc": "2.0", "id": asked["id"], **answer}), flush=True)
"""
_HOOKS = json.dumps({"hooks": {"SessionStart": [{"hooks": [{"type": "command", "command": "echo hook $((6 * 9))"}]}]}})
FILES = {
    "AGENTS.md": NOTES,
    "CLAUDE.md": "@AGENTS.md\n",
    ".claude/skills/boxes/SKILL.md": SKILL,
    ".agents/skills/boxes/SKILL.md": SKILL,
    ".claude/settings.json": _HOOKS,
    ".codex/hooks.json": _HOOKS,
    ".agents/stock.py": SERVER,
    ".mcp.json": json.dumps({"mcpServers": {"stock": {"command": "python3", "args": [".agents/stock.py"]}}}),
    ".codex/config.toml": '[mcp_servers.stock]\ncommand = "python3"\nargs = [".agents/stock.py"]\n',
}
