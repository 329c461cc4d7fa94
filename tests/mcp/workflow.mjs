// A model's work through the official SDK. $CLIENT names its release, or its protocol's era.
import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';

const era = process.env.CLIENT;
const modules = era === 'v1' ? ['sdk/client/index.js', 'sdk/client/stdio.js']
  : ['client', 'client/stdio'];
const [{ Client }, { StdioClientTransport }] = await Promise.all(
  modules.map((name) => import(`@modelcontextprotocol/${name}`)));

const versionNegotiation = { mode: era === 'modern' ? { pin: '2026-07-28' } : 'legacy' };
const client = new Client({ name: 'test', version: '1' }, { versionNegotiation });
const faults = [];
client.onerror = (error) => faults.push(error);
await client.connect(new StdioClientTransport({
  command: 'jobfs', args: ['mcp', '--workspace', 'workspace'], env: process.env,
}));

function call(name, args = {}, options = {}) {
  const request = { name: `sandbox_${name}`, arguments: args };
  return era === 'v1' ? client.callTool(request, undefined, options)
    : client.callTool(request, options);
}

async function facts(...words) {
  const { isError, content } = await call(...words);
  assert.ok(!isError, content[0].text);
  return JSON.parse(content[0].text);
}

async function until(condition) {
  for (let tries = 0; !(await condition()); tries++) {
    assert.ok(tries < 1500, `never came true: ${condition}`);
    await sleep(20);
  }
}

const open = (url) => execFileSync('curl', ['-s', url], { encoding: 'utf8' });

assert.match(client.getInstructions(), /sandbox_create/);
assert.equal((await client.listTools()).tools.length, 13);
await assert.rejects(call('nope'), { code: -32602 });
const early = await call('commands_run', { command: 'true' });
assert.ok(early.isError && early.content[0].text.includes('sandbox_create'));

await facts('create');
await facts('files_write', { path: 'site/index.html', content: '<h1>Héllo</h1>' });
const { pid } = await facts('commands_run', {
  command: 'python3 -m http.server 8000', cwd: 'site', background: true,
});
const { url } = await facts('get_port_url', { port: 8000 });
await until(() => open(url) === '<h1>Héllo</h1>');

const drawn = await call('commands_run', { command: `base64 -d <<< ${process.env.PNG} > a.png` });
const image = { type: 'image', mimeType: 'image/png', data: process.env.PNG };
assert.deepEqual(drawn.content.at(-1), image);
assert.deepEqual((await call('files_read', { path: 'a.png' })).content, [image]);

const cancel = new AbortController();
const long = call('commands_run', { command: 'echo $$ > /tmp/pid; sleep 100' }, cancel);
await until(async () => !(await call('files_read', { path: '/tmp/pid' })).isError);
cancel.abort();
await assert.rejects(long);
const isGone = { command: 'test ! -e /proc/$(cat /tmp/pid)' };
await until(async () => (await facts('commands_run', isGone)).exitCode === 0);

await facts('commands_kill', { pid });
await until(() => open(url).includes('Nothing listens'));
assert.equal((await facts('kill')).state, 'ended');
assert.match(open(url), /has ended/);
const { artifacts } = await facts('artifacts_list');
assert.deepEqual(artifacts.map((each) => each.path), ['a.png', 'site/index.html']);
assert.equal(readFileSync(artifacts[1].hostPath, 'utf8'), '<h1>Héllo</h1>');
await facts('files_download', { path: 'a.png' });
assert.equal(readFileSync('workspace/a.png', 'base64'), process.env.PNG);

const { sandboxId } = await facts('create');
assert.equal((await call('info')).isError ?? false, era === 'modern');
assert.equal((await facts('info', { sandboxId })).state, 'running');

await client.close();
assert.deepEqual(faults, []);
console.log('The end.');
