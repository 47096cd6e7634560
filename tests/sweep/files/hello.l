%%
[a-z]+ ECHO;
