CREATE TABLE t(n INTEGER PRIMARY KEY, word TEXT, part INTEGER);
WITH RECURSIVE c(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM c WHERE n < 700000)
INSERT INTO t SELECT n, printf('%x', n * n), n % 1000 FROM c;
CREATE INDEX words ON t(word);
SELECT substr(word, 1, 1) AS initial, count(*), avg(n) FROM t WHERE word LIKE '%a%' GROUP BY initial;
SELECT count(*), sum(b.part) FROM t AS a JOIN t AS b ON a.word = b.word;
SELECT count(DISTINCT upper(word) || part) FROM t;
