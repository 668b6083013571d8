// A test or benchmark that forgets to name its own mirror or anchors fails here, before it can reach the default ones.
import dns from 'node:dns';

const { lookup } = dns;
dns.lookup = (hostname, ...rest) => {
  if (/(githubusercontent\.com|ethpandaops\.io)$/.test(hostname))
    throw new Error(`a test reached for ${hostname}`);
  return lookup(hostname, ...rest);
};
