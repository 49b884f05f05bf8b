// The build tools that `kiln doctor` prints lines for, and the shells that `kiln completion` writes for.
export const apt = ['make', 'meson', 'zsh', 'fish'];

// Build tools that find ccache on PATH put it in front of the compiler by themselves.
export const conda = { ccache: ['ccache=4'] };
