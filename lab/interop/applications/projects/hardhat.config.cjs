const { GATEWAY, KEY } = process.env;

module.exports = { networks: { gateway: { url: GATEWAY, accounts: KEY ? [KEY] : 'remote' } } };
