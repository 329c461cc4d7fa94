# shellcheck shell=bash
# Packages: nodejs
# Tags: network
cat >main.js <<'END'
const {Worker} = require("worker_threads");
const os = require("os");
console.log(os.cpus().length > 0, os.userInfo().username === process.env.USER);
console.log(new Intl.DateTimeFormat("de", {timeZone: "Asia/Tokyo"}).format(0));
new Worker("fetch(process.env.URL).then(r => r.text()).then(console.log)", {eval: true});
END
node --no-warnings main.js
