%%
list: | list 'a';
