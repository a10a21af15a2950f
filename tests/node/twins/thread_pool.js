// The twin of examples/thread_pool.py.
const { promisify } = require('node:util');
const [crypto, dns, fs, zlib] = ['crypto', 'dns', 'fs', 'zlib'].map((name) => require(`node:${name}`));
const pbkdf2 = promisify(crypto.pbkdf2);
(async () => {
  console.log('pbkdf2:', (await pbkdf2('secret', 'salt', 1000, 8, 'sha256')).toString('hex'));
  console.log('scrypt:', (await promisify(crypto.scrypt)('secret', 'salt', 8)).toString('hex'));
  console.log(`random bytes: ${(await promisify(crypto.randomBytes)(16)).length}`);
  const packed = await promisify(zlib.gzip)('la'.repeat(1000));
  console.log(`gzip and back: ${(await promisify(zlib.gunzip)(packed)).length}`);
  console.log('localhost:', (await dns.promises.lookup('localhost', 4)).address);
  let finished = 0;
  for (let n = 0; n < 8; n++) pbkdf2('', '', 50_000, 8, 'sha256').then(() => finished++);
  await fs.promises.stat(__filename);
  console.log(`with 4 threads, stat() came after ${finished} of 8 slow jobs`);
})();
