// The build tools that `kiln doctor` prints lines for, and the shells that `kiln completion` writes for.
export const apt = ['make', 'meson', 'zsh', 'fish'];

export const conda = {};
