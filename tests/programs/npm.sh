# shellcheck shell=bash
# Packages: npm
mkdir project
cd project || exit
echo '{"name": "greet", "version": "1.0.0", "bin": "main.js", "scripts": {"test": "node main.js"}}' >package.json
printf '#!/usr/bin/env node\nconsole.log("hello from npm")\n' >main.js
export npm_config_offline=true npm_config_update_notifier=false npm_config_loglevel=error
npm test
npm pack
npm install --global --no-audit ./greet-1.0.0.tgz >/dev/null
greet
