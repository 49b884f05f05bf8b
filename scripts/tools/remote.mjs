// The servers that the tests of shared caches start. Debian's packages of them would start a service.
export const apt = ['openssl'];
export const conda = {
  redis: ['redis-server'],
  valkey: ['valkey-server'],
  seaweedfs: ['seaweedfs'],
  webdav: ['rclone', 'nginx'],
};
