// The browser in which the tests open the page of `kiln report`.
export const apt = ['chromium', 'fonts-dejavu-core', 'make'];

export const conda = {};
