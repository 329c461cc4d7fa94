import { randomBytes } from 'node:crypto';
import { readdirSync, readFileSync } from 'node:fs';

import { assert, fails, filesOf, jobfs, output, sdk, until, withSandbox } from './setup.mjs';

const bytesOf = async (box, path) => Buffer.from(await box.files.read(path, { format: 'bytes' }));
const paths = (entries) => entries.map((entry) => entry.path);

async function watching(box, path, options) {
  const seen = [];
  const watch = await box.files.watchDir(path, (event) => seen.push(event), options);
  const words = () => seen.map((event) => `${event.type} ${event.name}`);
  const has = (one) => until(() => words().includes(one));
  return { seen, words, has, stop: () => watch.stop() };
}

withSandbox('a written file is an artifact at once', async (box) => {
  const { name, path, type } = await box.files.write('a/b/c.txt', 'é\r\n');
  assert.deepEqual([name, path, type], ['c.txt', '/home/user/a/b/c.txt', 'file']);
  const { artifacts } = JSON.parse(jobfs('ls', box.sandboxId, '--json'));
  assert.deepEqual(artifacts.map((each) => [each.path, each.size_bytes]), [['a/b/c.txt', 4]]);
  for (const spelling of [path, '~/a/b/c.txt', './a//b/../b/c.txt', '/artifacts/a/b/c.txt']) {
    assert.equal(await box.files.read(spelling), 'é\r\n');
  }
  await box.files.write(path, '');
  assert.equal(await box.files.read(path), '');
});

withSandbox('bytes arrive unchanged, however they are sent', async (box) => {
  const bytes = Buffer.concat([randomBytes(3_000_000), Buffer.from('\r\n--'), Buffer.alloc(1e6)]);
  const blob = new Blob([bytes]);
  for (const place of ['data', '/tmp/new/data']) {
    for (const [data, options] of [[blob, {}], [blob, { useOctetStream: true }],
      [blob, { gzip: true }], [blob.stream(), {}], [blob.stream(), { gzip: true }]]) {
      await box.files.remove(place);
      await box.files.write(place, data, options);
      assert.ok(bytes.equals(await bytesOf(box, place)));
    }
  }
  const stream = await box.files.read('data', { format: 'stream' });
  assert.ok(bytes.equals(Buffer.from(await new Response(stream).arrayBuffer())));
  assert.ok(bytes.equals(readFileSync(`${filesOf(box)}/data`)));
  assert.equal(await output(box, 'ls -A /tmp /tmp/new | xargs'), '/tmp: new /tmp/new: data');
});

withSandbox('many are written at once, whatever their names', async (box) => {
  const names = ['a "b".txt', 'line\nbreak', '100%', 'é+ü &', 'back\\slash', 'x; name=y', 'd/e',
    ...Array.from({ length: 100 }, (_, index) => `many/${index}`)];
  const files = names.map((path, index) => ({ path, data: index % 3 ? path : '' }));
  for (const options of [{}, { gzip: true }]) {
    const written = await box.files.write(files, options);
    assert.deepEqual(paths(written), names.map((name) => `/home/user/${name}`));
    for (const { path, data } of files) {
      assert.equal(await box.files.read(path), data);
    }
  }
});

withSandbox('a write goes through a link and keeps the mode', async (box) => {
  await box.commands.run('mkdir d; touch d/run; chmod 750 d/run; ln -s d/run link; ln -s loop .');
  await box.files.write('link', 'echo ran');
  assert.equal(await output(box, 'test -L link && d/run'), 'ran');
  assert.equal((await box.files.getInfo('d/run')).mode, 0o750);
  await fails(box.files.write('loop', 'x'), sdk.InvalidArgumentError, /symbolic links/);
});

withSandbox('a write that breaks off leaves the old file', async (box) => {
  for (const path of ['data', '/tmp/data']) {
    await box.files.write(path, 'old');
    let blocks = 0;
    await assert.rejects(box.files.write(path, new ReadableStream({
      pull: (stream) => (blocks++ < 50 ? stream.enqueue(randomBytes(65536)) : stream.error('no')),
    })));
    assert.equal(await box.files.read(path), 'old');
  }
  await until(async () => await output(box, 'ls -A . /tmp | xargs') === '.: data /tmp: data');
});

withSandbox('a file has its facts', async (box) => {
  const metadata = { author: 'a model', 'x-y': '' };
  assert.deepEqual((await box.files.write('d/f', 'four', { metadata })).metadata, metadata);
  await box.commands.run('ln -s d/f link; ln -s ../gone d/dangling; touch -d @1000000000.5 d/f');
  assert.deepEqual(await box.files.getInfo('d/f'), {
    name: 'f', type: 'file', path: '/home/user/d/f', size: 4, mode: 0o644,
    permissions: '-rw-r--r--', owner: 'user', group: 'user', metadata,
    modifiedTime: new Date(1_000_000_000_500), symlinkTarget: undefined,
  });
  const { type, permissions } = await box.files.getInfo('d');
  assert.deepEqual([type, permissions], ['dir', 'drwxr-xr-x']);
  assert.equal((await box.files.getInfo('link')).symlinkTarget, '/home/user/d/f');
  assert.equal((await box.files.getInfo('d/dangling')).symlinkTarget, '/home/user/gone');
  assert.deepEqual(await Promise.all(['d', 'nope', 'd/f/x'].map((path) => box.files.exists(path))),
    [true, false, false]);
});

withSandbox('a directory is listed to a depth', async (box) => {
  await box.commands.run('mkdir -p b/c/d; touch a b/{1..40} b/c/e; mkfifo z; ln -s b link');
  const below = async (path, depth) => paths(await box.files.list(path, { depth }))
    .map((each) => each.replace('/home/user/', '')).filter((each) => !/\d/.test(each));
  assert.deepEqual(await below('.', 1), ['a', 'b', 'link', 'z']);
  assert.deepEqual(await below('~', 9), ['a', 'b', 'b/c', 'b/c/d', 'b/c/e', 'link', 'z']);
  assert.deepEqual(await below('link', 1), ['link/c']);
  assert.equal((await box.files.list('b')).length, 41);
  assert.ok(paths(await box.files.list('/', { depth: 2 })).includes('/home/user'));
  await fails(box.files.list('nope'), sdk.FileNotFoundError, /nope/);
  await fails(box.files.list('a'), sdk.InvalidArgumentError, /Not a directory/);
  await fails(box.files.read('z'), sdk.InvalidArgumentError, /not a regular file/);
});

withSandbox('names are made, moved and removed', async (box) => {
  const made = await Promise.all(Array.from({ length: 10 }, () => box.files.makeDir('a/b')));
  assert.deepEqual(made.filter(Boolean), [true]);
  await box.files.write('a/b/f', 'moved');
  await fails(box.files.makeDir('a/b/f'), sdk.InvalidArgumentError, /file of that name/);
  assert.equal((await box.files.rename('a', 'new/c')).path, '/home/user/new/c');
  assert.equal((await box.files.rename('new', '/tmp/away')).type, 'dir');
  await box.files.rename('/tmp/away/c/b/f', '-back');
  assert.deepEqual(readdirSync(filesOf(box)), ['-back']);
  assert.equal(await box.files.read('-back'), 'moved');
  await fails(box.files.rename('nope', '/tmp/x'), sdk.FileNotFoundError);

  await box.commands.run('ln -s /home/user /tmp/away/c/home');
  await box.files.remove('/tmp/away');
  await box.files.remove('/tmp/away');
  for (const path of ['', '.', '/', '/artifacts']) {
    await assert.rejects(box.files.remove(path));
  }
  assert.equal(await output(box, 'ls -A /tmp ~ | xargs'), '/home/user: -back /tmp:');
});

withSandbox("elsewhere, the template's policy decides", async (box) => {
  assert.equal((await box.files.write('own', 'x', { user: 'root' })).path, '/root/own');
  await box.files.write('/data/f', 'granted');
  assert.equal(await output(box, 'cat /data/f'), 'granted');
  for (const user of ['user', 'root']) {
    await fails(box.files.write('/usr/x', 'x', { user }), sdk.SandboxError, /read_write/);
    await fails(box.files.makeDir('/code', { user }), sdk.SandboxError, /read_write/);
    await fails(box.files.read('/etc/shadow', { user }), sdk.FileNotFoundError);
  }
  await fails(box.files.read('.'), sdk.InvalidArgumentError, /directory/);
  await fails(box.files.write('/data', 'x'), sdk.SandboxError, /directory|Read-only/);
  await fails(box.files.write('big', 'x'.repeat(3e6)), sdk.NotEnoughSpaceError, /max_file_bytes/);
}, { template: 'brief' });

withSandbox('nothing of the process that serves a call can be reached', async (box) => {
  await box.commands.run('ln -s /proc/self/environ environ; ln -s /proc/self self');
  for (const path of ['/proc/self/maps', 'environ', 'self/cmdline', 'self/exe', '/dev/stdin']) {
    await fails(box.files.read(path), sdk.SandboxError, /use \/proc|symbolic links|denied/);
  }
  await fails(box.files.list('self'), sdk.SandboxError, /use \/proc/);
  await fails(box.files.getInfo('self/exe'), sdk.SandboxError, /use \/proc/);
  await fails(box.files.write('self/mem', 'x'), sdk.SandboxError, /use \/proc/);
  assert.deepEqual(paths(await box.files.list('/', { depth: 2 })).filter((path) =>
    path.startsWith('/proc')), ['/proc']);
});

withSandbox('a watch tells of uploads and of what commands do', async (box) => {
  await box.files.makeDir('d/below');
  const watch = await watching(box, 'd', { includeEntry: true });
  await box.files.write('d/f', 'one');
  await box.files.write('d/f', 'two');
  await watch.has('write f');
  await box.commands.run('cd d; touch below/unseen; chmod 600 f; mv f g; rm g');
  await watch.has('remove g');
  assert.deepEqual(watch.words(),
    ['create f', 'write f', 'write f', 'chmod f', 'rename f', 'create g', 'remove g']);
  assert.equal(watch.seen[1].entry.size, 3);
  await watch.stop();
  await until(async () => await output(box, 'ls -d /proc/[0-9]* | wc -l') <= 4);
  await fails(watching(box, 'nope'), sdk.FileNotFoundError);
  await fails(watching(box, '/etc/passwd'), sdk.InvalidArgumentError);
});

withSandbox('a recursive watch follows directories as they come and go', async (box) => {
  await box.files.makeDir('old');
  const watch = await watching(box, '.', { recursive: true });
  await box.commands.run('echo > old/f; mkdir -p new/deep; echo > new/deep/f');
  await Promise.all(['write old/f', 'create new/deep', 'write new/deep/f'].map(watch.has));
  await box.files.rename('new', 'moved');
  await box.files.write('moved/deep/g', 'x');
  await watch.has('write moved/deep/g');
  assert.deepEqual(watch.words().filter((words) => /new\/deep\/g|upload|moved.*f/.test(words)), []);
  await watch.stop();
});

withSandbox('a signed URL is good for one file, one way and a while', async (box) => {
  const form = new FormData();
  form.append('file', new Blob(['<script>0123456789']), 'ignored');
  const [up, down] = [await box.uploadUrl('a b.html'), await box.downloadUrl('a b.html')];
  assert.equal((await fetch(up, { method: 'POST', body: form })).status, 200);
  const reply = await fetch(down, { headers: { Range: 'bytes=8-10' } });
  assert.deepEqual([reply.status, await reply.text()], [206, '012']);
  assert.match(reply.headers.get('Content-Disposition'), /^attachment/);
  assert.match(reply.headers.get('Content-Security-Policy'), /sandbox/);

  assert.equal((await fetch(up)).status, 401);
  assert.equal((await fetch(down, { method: 'POST', body: form })).status, 401);
  assert.equal((await fetch(down.replace('b.html', 'c.html'))).status, 401);
  assert.equal((await fetch(`${down}&username=root`)).status, 401);
  const timed = (seconds) => box.downloadUrl('a b.html', { useSignatureExpiration: seconds });
  assert.equal((await fetch(await timed(600))).status, 200);
  assert.deepEqual(await (await fetch(await timed(-10))).json(),
    { code: 401, message: 'signature is already expired' });
  await box.kill();
  assert.match((await (await fetch(down)).json()).message, /artifacts/);
});

withSandbox('a rename knows a file by any of its names', async (box) => {
  await box.commands.run(`mkdir -p v1/d; echo precious > v1/f; ln v1/f twin
    ln -s /home/user/v1 home; ln -s /artifacts/v1 kept; ln -s /home/user/v1 /tmp/far`);
  const names = ['v1', '/artifacts/v1', 'home', 'kept', '/tmp/far'];
  for (const from of names) {
    for (const to of names) {
      await box.files.rename(`${from}/f`, `${to}/f`);
      await fails(box.files.rename(`${from}/d`, `${to}/d/x`), sdk.InvalidArgumentError);
      await box.files.rename(`${from}/f`, `${to}/g`);
      await box.files.rename(`${to}/g`, `${from}/f`);
    }
  }
  assert.equal(await output(box, 'echo $(find v1 | sort; cat v1/f; stat -c %h twin)'),
    'v1 v1/d v1/f precious 2');
});

withSandbox('a rename to or from scratch happens whole or not at all', async (box) => {
  await box.commands.run(`echo precious > out; head -c 2M /dev/zero > /tmp/large
    mkdir -p tree/shut /tmp/full/of; echo x > tree/shut/f; ln -s shut/f tree/link; mkfifo tree/pipe
    touch -d @1000000000 tree/shut/f tree/shut; chmod 555 tree/shut`);
  const describe = (top) => output(box, `cd ${top}; find . -printf '%p %M %l\\n' | sort; cat link
    stat -c %Y shut shut/f`);
  const [before, listing] = [await describe('tree'), await output(box, 'ls -A . /tmp')];
  await fails(box.files.rename('/tmp/large', 'out'), sdk.SandboxError, /max_file_bytes|too large/);
  await fails(box.files.rename('tree', '/tmp/full'), sdk.InvalidArgumentError, /not empty/);
  await fails(box.files.rename('/usr/bin/env', 'env'), sdk.SandboxError, /Read-only|denied/);
  await fails(box.files.rename('~', '/tmp/home'), sdk.SandboxError, /fixed part/);
  await fails(box.files.write('tree/pipe', 'x'), sdk.InvalidArgumentError, /not a regular file/);
  assert.equal(await output(box, 'ls -A . /tmp'), listing);
  assert.equal(await box.files.read('out'), 'precious\n');

  await box.files.rename('tree', '/tmp/tree');
  await box.files.rename('/tmp/tree', '/artifacts/back');
  await box.files.rename('/artifacts/back', 'again');
  assert.equal(await describe('again'), before);
  assert.equal(await output(box, 'ls -A . /tmp | xargs'), '.: again out /tmp: full large');
}, { template: 'brief' });
