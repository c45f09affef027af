BEGIN TRANSACTION;
CREATE TABLE alarms (
	id TEXT NOT NULL, 
	barn TEXT NOT NULL, 
	kind TEXT NOT NULL, 
	part TEXT NOT NULL, 
	message JSON NOT NULL, 
	raised DOUBLE NOT NULL, 
	cleared DOUBLE, 
	acknowledged DOUBLE, 
	acknowledged_by TEXT, 
	unsent TEXT NOT NULL, 
	PRIMARY KEY (id)
);
INSERT INTO "alarms" VALUES('1ed52f51a4a5e012','','clock','','{"template":"The machine''s clock moved by {hours} h. Elapsed times are not affected.","values":{"hours":1.0}}',1751454010.00008,NULL,NULL,NULL,'raised');
INSERT INTO "alarms" VALUES('dffc07d85951dce1','a','controller_fault','barn','{"template":"The controller reports a fault: {name} (code {code}).","values":{"name":"barn","code":2}}',1.75145403000017404557e+09,1.75145413000020599364e+09,NULL,NULL,'raised');
INSERT INTO "alarms" VALUES('4b6fd55a5a74b047','a','sensor_silent','yellow_share','{"template":"{name} has sent nothing for {minutes} min.","values":{"name":"Yellow share","minutes":540}}',1.75148653000029110903e+09,NULL,NULL,NULL,'raised');
INSERT INTO "alarms" VALUES('37043e49a633417f','a','sensor_silent','weight','{"template":"{name} has sent nothing for {minutes} min.","values":{"name":"Load weight","minutes":540}}',1.75148653000029206269e+09,NULL,NULL,NULL,'raised');
INSERT INTO "alarms" VALUES('aeea4cd855fe285b','a','sensor_silent','weight_loss','{"template":"{name} has sent nothing for {minutes} min.","values":{"name":"Weight loss","minutes":540}}',1.75148653000029301636e+09,NULL,NULL,NULL,'raised');
INSERT INTO "alarms" VALUES('b8eff5920c547cc5','shed','link_lost','','{"template":"Nothing has arrived for {minutes} min. Check the power, the fan and the cable.","values":{"minutes":542}}',1.75148653000030803681e+09,NULL,1751486530.00031,'Li','raised');
CREATE TABLE alembic_version (
	version_num VARCHAR(32) NOT NULL, 
	CONSTRAINT alembic_version_pkc PRIMARY KEY (version_num)
);
INSERT INTO "alembic_version" VALUES('0001');
CREATE TABLE credentials (
	digest TEXT NOT NULL, 
	name TEXT NOT NULL, 
	role TEXT NOT NULL, 
	barn TEXT, 
	PRIMARY KEY (digest), 
	UNIQUE (name)
);
INSERT INTO "credentials" VALUES('1a3bde4175d7cfb457a7710efe93909a67389f0b4b64e25ce75d182308f2f738','Li','operator',NULL);
INSERT INTO "credentials" VALUES('bd02452d9f0e44b30a7eda3ca6ff0c87decc20740fd63183b29873d2ee05fef8','王','viewer',NULL);
INSERT INTO "credentials" VALUES('2fe90d9c33ad85a19cd001498db13fb2235742686b47cf8cf6ed6b6014305588','scale','device','a');
CREATE TABLE cures (
	id TEXT NOT NULL, 
	barn TEXT NOT NULL, 
	name TEXT NOT NULL, 
	kind TEXT NOT NULL, 
	simulated BOOLEAN NOT NULL, 
	started DOUBLE NOT NULL, 
	ended DOUBLE, 
	outcome TEXT, 
	reason TEXT, 
	"plan" JSON NOT NULL, 
	PRIMARY KEY (id)
);
INSERT INTO "cures" VALUES('b134a8f82e9a6478','posted','下部叶','flue',0,1751443200.00001,1.7514540000000569821e+09,'finished','','{"preset":[[36.0,35.0,11.0,6.0],[38.0,36.0,4.0,18.0],[40.0,37.0,4.0,8.0],[42.0,37.0,4.0,10.0],[44.0,37.0,5.0,5.0],[47.0,38.0,7.5,9.0],[50.0,38.0,6.0,5.0],[54.0,39.0,6.0,10.0],[60.0,40.0,6.0,4.0],[65.0,41.0,5.0,18.0]],"periods":[],"hour_zero":1751443200.00001,"inputs":{}}');
INSERT INTO "cures" VALUES('87276c5b4032896a','shed','shed 2025-07-02','air',0,1.75145400000005793577e+09,NULL,NULL,NULL,'{"preset":[],"periods":[{"name":"Wilting","temperature":[22.0,28.0],"humidity":[85.0,90.0],"days":[2.0,4.0],"ends_at_moisture":80.0},{"name":"Yellowing","temperature":[25.0,30.0],"humidity":[80.0,85.0],"days":[3.0,6.0],"ends_at_moisture":70.0},{"name":"Browning","temperature":[28.0,32.0],"humidity":[70.0,80.0],"days":[5.0,8.0],"ends_at_moisture":45.0},{"name":"Fixing","temperature":[30.0,35.0],"humidity":[55.0,70.0],"days":[5.0,8.0],"ends_at_moisture":25.0},{"name":"Stem drying","temperature":[35.0,40.0],"humidity":[35.0,55.0],"days":[5.0,10.0],"ends_at_moisture":13.0}],"hour_zero":1751454000.000058,"inputs":{}}');
INSERT INTO "cures" VALUES('43a81b6e7bae4984','a','Upper leaf','flue',0,1.75145401000011110299e+09,NULL,NULL,NULL,'{"preset":[[36.0,35.0,11.0,6.0],[38.0,36.0,4.0,18.0],[40.0,37.0,4.0,8.0],[42.0,37.0,4.0,10.0],[44.0,37.0,5.0,5.0],[47.0,38.0,7.5,9.0],[50.0,38.0,6.0,5.0],[54.0,39.0,6.0,10.0],[60.0,40.0,6.0,4.0],[65.0,41.0,5.0,18.0]],"periods":[],"hour_zero":1751342410.000071,"inputs":{"position":"upper"}}');
CREATE TABLE events (
	id TEXT NOT NULL, 
	barn TEXT NOT NULL, 
	cure TEXT, 
	time DOUBLE NOT NULL, 
	kind TEXT NOT NULL, 
	who TEXT NOT NULL, 
	messages JSON NOT NULL, 
	data JSON NOT NULL, 
	PRIMARY KEY (id)
);
INSERT INTO "events" VALUES('af0b30d05ed6aa31','posted','b134a8f82e9a6478',1751443200.00001,'start','Li','[{"template":"Cure started.","values":{}}]','{"text":"\u4e0b\u90e8\u53f6"}');
INSERT INTO "events" VALUES('4c496a863d747b58','posted','b134a8f82e9a6478',1751443200.00001,'stage','','[{"template":"Stage {stage} began.","values":{"stage":1}}]','{"stage":1}');
INSERT INTO "events" VALUES('161a33d5f559fa74','posted','b134a8f82e9a6478',1.75145400000004506108e+09,'correction','Li','[{"template":"Stage corrected to {stage}.","values":{"stage":2}}]','{"stage":2,"since":1751450400.000044}');
INSERT INTO "events" VALUES('339a40eaf8e2cbf9','posted','b134a8f82e9a6478',1.75145040000004410742e+09,'stage','Li','[{"template":"Stage {stage} began.","values":{"stage":2}}]','{"stage":2}');
INSERT INTO "events" VALUES('884cb0af3887cb93','posted','b134a8f82e9a6478',1.75145400000005602831e+09,'end','Li','[{"template":"Cure ended in stage {stage} of {count}: {outcome}.","values":{"stage":2,"count":10,"outcome":"Finished"}}]','{"text":""}');
INSERT INTO "events" VALUES('27062eb030776562','shed','87276c5b4032896a',1.75145400000005793577e+09,'start','Li','[{"template":"Cure started.","values":{}}]','{"text":""}');
INSERT INTO "events" VALUES('ee109d5b8cc2caa3','shed','87276c5b4032896a',1.75145400000005793577e+09,'stage','','[{"template":"Stage {stage} began.","values":{"stage":1}}]','{"stage":1}');
INSERT INTO "events" VALUES('ee43474cdc01928d','a','43a81b6e7bae4984',1.75145401000011110299e+09,'start','Li','[{"template":"Cure started.","values":{}}]','{"text":"Upper leaf"}');
INSERT INTO "events" VALUES('f64a19fac16fec46','a','43a81b6e7bae4984',1.75145401000011110299e+09,'stage','','[{"template":"Stage {stage} began.","values":{"stage":2}}]','{"stage":2}');
INSERT INTO "events" VALUES('4d8c4a4c4549c9a9','a','43a81b6e7bae4984',1.75145402000012302395e+09,'hand','','[{"template":"Changed by hand at the controller.","values":{}},{"template":"Stage {stage} {setting}: {before} h to {value} h.","values":{"stage":9,"setting":"hold time","before":4.0,"value":5.0}}]','{}');
INSERT INTO "events" VALUES('25860cdfeafbc161','a','43a81b6e7bae4984',1.75145413000022411344e+09,'note','Li','[]','{"text":"\u53f6\u5c16\u53d8\u9ec4 ''tips'' yellow"}');
INSERT INTO "events" VALUES('8748eb959af6f419','a','43a81b6e7bae4984',1.75145413000025606154e+09,'decision','Li','[{"template":"Advice accepted:","values":{}},{"template":"Move on to stage {stage}.","values":{"stage":3}},{"template":"The {name} is {value}%; this stage ends at {goal}% or more.","values":{"name":"yellow share","value":90.0,"goal":70.0}},{"template":"The {name} is {value}%; this stage ends at {goal}% or more.","values":{"name":"weight loss","value":25.0,"goal":11.0}}]','{"accepted":true}');
INSERT INTO "events" VALUES('3778c40ac3a90d21','a','43a81b6e7bae4984',1.75145413000026893609e+09,'stage','','[{"template":"Stage {stage} began.","values":{"stage":3}}]','{"stage":3}');
INSERT INTO "events" VALUES('948550f6753130af','a','43a81b6e7bae4984',1.75148653000031590465e+09,'correction','Li','[{"template":"Stage corrected to {stage}.","values":{"stage":4}}]','{"stage":4,"since":1751486530.000311}');
INSERT INTO "events" VALUES('9c653bc9e1363713','a','43a81b6e7bae4984',1.75148653000035691264e+09,'decision','Li','[{"template":"Advice accepted:","values":{}},{"template":"Move on to stage {stage}.","values":{"stage":4}},{"template":"The {name} is {value}%; this stage ends at {goal}% or more.","values":{"name":"yellow share","value":95.0,"goal":80.0}},{"template":"The {name} is {value}%; this stage ends at {goal}% or more.","values":{"name":"weight loss","value":30.0,"goal":18.0}},{"template":"The leaf looks like stage {seen}.","values":{"seen":4}}]','{"accepted":true}');
CREATE TABLE frames (
	barn TEXT NOT NULL, 
	digest TEXT NOT NULL, 
	time DOUBLE NOT NULL, 
	file TEXT, 
	flags JSON NOT NULL, 
	stage TEXT, 
	PRIMARY KEY (barn, digest)
);
INSERT INTO "frames" VALUES('posted','26e41f6c18cdcd2d3c4e6b197b42da02',1.75145400000003600123e+09,'frames/barn-posted/2025-07-02/26e41f6c18cdcd2d3c4e6b197b42da02.jpg','[]','2');
INSERT INTO "frames" VALUES('a','b6db04ddb1a51e051e5f58281601d05f',1.7514865300003108978e+09,'frames/barn-a/2025-07-02/b6db04ddb1a51e051e5f58281601d05f.jpg','["dark"]',NULL);
INSERT INTO "frames" VALUES('a','c6a55dc37dcb5aba8ecba88b78033d00',1.75148653500035905838e+09,'frames/barn-a/2025-07-02/c6a55dc37dcb5aba8ecba88b78033d00.jpg','[]','4');
CREATE TABLE leaves (
	barn TEXT NOT NULL, 
	"key" TEXT NOT NULL, 
	time DOUBLE NOT NULL, 
	who TEXT NOT NULL, 
	value DOUBLE NOT NULL, 
	low DOUBLE, 
	high DOUBLE, 
	unit TEXT NOT NULL, 
	source TEXT NOT NULL, 
	PRIMARY KEY (barn, "key")
);
INSERT INTO "leaves" VALUES('shed','eddb62f6081c6256',1751454000.00007,'Li',86.0,NULL,NULL,'%','measured');
CREATE TABLE readings (
	barn TEXT NOT NULL, 
	time DOUBLE NOT NULL, 
	"key" TEXT NOT NULL, 
	data JSON NOT NULL, 
	marks JSON, 
	PRIMARY KEY (barn, time, "key")
)
 WITHOUT ROWID

;
INSERT INTO "readings" VALUES('a',1.75145401000007104879e+09,'','{"dry_bulb":38.0,"wet_bulb":36.0,"humidity":0.0,"dry_bulb_lower":38.0,"wet_bulb_lower":36.0,"humidity_lower":0.0,"dry_setpoint":38.0,"wet_setpoint":36.0}',NULL);
INSERT INTO "readings" VALUES('a',1.75145402000012207028e+09,'','{"dry_bulb":38.0,"wet_bulb":36.0,"humidity":0.0,"dry_bulb_lower":38.0,"wet_bulb_lower":36.0,"humidity_lower":0.0,"dry_setpoint":38.0,"wet_setpoint":36.0}',NULL);
INSERT INTO "readings" VALUES('a',1.75145403000015592578e+09,'','{"dry_bulb":85.0,"wet_bulb":36.0,"humidity":0.0,"dry_bulb_lower":38.0,"wet_bulb_lower":36.0,"humidity_lower":0.0,"dry_setpoint":38.0,"wet_setpoint":36.0}','{"dry_bulb":"range"}');
INSERT INTO "readings" VALUES('a',1.75145413000018596643e+09,'','{"dry_bulb":38.0,"wet_bulb":36.0,"humidity":0.0,"dry_bulb_lower":38.0,"wet_bulb_lower":36.0,"humidity_lower":0.0,"dry_setpoint":38.0,"wet_setpoint":36.0}',NULL);
INSERT INTO "readings" VALUES('a',1.7514541300002250671e+09,'5 ed3c89cd','{"yellow_share":90.0,"weight":3000.0}',NULL);
INSERT INTO "readings" VALUES('a',1.75145413000024509431e+09,'','{"dry_bulb":38.0,"wet_bulb":36.0,"humidity":0.0,"dry_bulb_lower":38.0,"wet_bulb_lower":36.0,"humidity_lower":0.0,"dry_setpoint":38.0,"wet_setpoint":36.0}',NULL);
INSERT INTO "readings" VALUES('a',1.75148653000026893614e+09,'','{"dry_bulb":40.0,"wet_bulb":37.0,"humidity":0.0,"dry_bulb_lower":40.0,"wet_bulb_lower":37.0,"humidity_lower":0.0,"dry_setpoint":40.0,"wet_setpoint":37.0}',NULL);
INSERT INTO "readings" VALUES('a',1.75148653000032591825e+09,'6 ed3c89cd','{"yellow_share":95.0,"weight":2800.0}',NULL);
INSERT INTO "readings" VALUES('a',1.75148653000034594537e+09,'','{"dry_bulb":40.0,"wet_bulb":37.0,"humidity":0.0,"dry_bulb_lower":40.0,"wet_bulb_lower":37.0,"humidity_lower":0.0,"dry_setpoint":40.0,"wet_setpoint":37.0}',NULL);
INSERT INTO "readings" VALUES('posted',1.75144320000002098078e+09,'1 d271e477','{"dry_bulb":26.0,"wet_bulb":25.0,"weight_loss":0.0}',NULL);
INSERT INTO "readings" VALUES('posted',1.75144680000002598762e+09,'2 d271e477','{"dry_bulb":27.0,"wet_bulb":26.0,"weight_loss":0.5}',NULL);
INSERT INTO "readings" VALUES('posted',1.75145040000003099443e+09,'3 d271e477','{"dry_bulb":28.0,"wet_bulb":27.0,"weight_loss":1.0}',NULL);
INSERT INTO "readings" VALUES('posted',1.75145400000003600123e+09,'','{"yellow_share":51.9}',NULL);
INSERT INTO "readings" VALUES('shed',1.75145400000006604187e+09,'4 b31433a4','{"dry_bulb":25.0,"wet_bulb":23.5}',NULL);
CREATE TABLE states (
	"key" TEXT NOT NULL, 
	value JSON NOT NULL, 
	PRIMARY KEY ("key")
);
INSERT INTO "states" VALUES('clock','{"seconds":1751486535.00039,"offsets":[[0.0,0.0],[1751454010.000079,3600.0]],"gaps":[]}');
INSERT INTO "states" VALUES('barn posted','{"mode":"watch","mode_in_file":"watch","cure":null,"program":[[36.0,35.0,11.0,6.0],[38.0,36.0,4.0,18.0],[40.0,37.0,4.0,8.0],[42.0,37.0,4.0,10.0],[44.0,37.0,5.0,5.0],[47.0,38.0,7.5,9.0],[50.0,38.0,6.0,5.0],[54.0,39.0,6.0,10.0],[60.0,40.0,6.0,4.0],[65.0,41.0,5.0,18.0]],"running":null,"pending":null,"borrowed":[],"latest":{"dry_bulb":[28.0,1751450400.000031,null,28.0,1751450400.000031],"wet_bulb":[27.0,1751450400.000031,null,27.0,1751450400.000031],"weight_loss":[1.0,1751450400.000031,null,1.0,1751450400.000031],"yellow_share":[51.9,1751454000.000036,null,51.9,1751454000.000036]},"frame":{"digest":"26e41f6c18cdcd2d3c4e6b197b42da02","time":1751454000.000036,"flags":[]},"folder_read_to":0.0}');
INSERT INTO "states" VALUES('barn shed','{"mode":"watch","mode_in_file":"watch","cure":{"id":"87276c5b4032896a","name":"shed 2025-07-02","started":1751454000.000058,"hour_zero":1751454000.000058,"preset":[],"first_preset":[],"stage":1,"stage_since":1751454000.000058,"complete":false,"peak_dry":0.0,"raised_at":null,"by_hand":[],"dismissed":"","yellow_is_measured":false,"fresh_kg":null,"inputs":{},"tracker":null,"tracker_simulated":false,"seen":null,"leaf":{"time":1751454000.00007,"value":86.0,"low":null,"high":null,"unit":"%","source":"measured"}},"program":[],"running":null,"pending":null,"borrowed":[],"latest":{"dry_bulb":[25.0,1751454000.000066,null,25.0,1751454000.000066],"wet_bulb":[23.5,1751454000.000066,null,23.5,1751454000.000066],"humidity":[88.3,1751454000.000066,null,88.3,1751454000.000066]},"frame":null,"folder_read_to":0.0}');
INSERT INTO "states" VALUES('barn a','{"mode":"approve","mode_in_file":"approve","cure":{"id":"43a81b6e7bae4984","name":"Upper leaf","started":1751454010.000111,"hour_zero":1751342410.000071,"preset":[[36.0,35.0,11.0,6.0],[38.0,36.0,4.0,18.0],[40.0,37.0,4.0,8.0],[42.0,37.0,4.0,10.0],[44.0,37.0,5.0,5.0],[47.0,38.0,7.5,9.0],[50.0,38.0,6.0,5.0],[54.0,39.0,6.0,10.0],[60.0,40.0,6.0,5.0],[65.0,41.0,5.0,18.0]],"first_preset":[[36.0,35.0,11.0,6.0],[38.0,36.0,4.0,18.0],[40.0,37.0,4.0,8.0],[42.0,37.0,4.0,10.0],[44.0,37.0,5.0,5.0],[47.0,38.0,7.5,9.0],[50.0,38.0,6.0,5.0],[54.0,39.0,6.0,10.0],[60.0,40.0,6.0,4.0],[65.0,41.0,5.0,18.0]],"stage":3,"stage_since":1751454130.000269,"complete":false,"peak_dry":40.0,"raised_at":null,"by_hand":[9],"dismissed":"","yellow_is_measured":true,"fresh_kg":4000.0,"inputs":{"position":"upper"},"tracker":{"stage":"4","confidence":0.9893899894104239,"time":486524.03750009974,"belief":{"4":[[0.009263158,0.009263158,0.009263158,0.009263158,0.009263158,0.009263158,0.009263158,0.009263158,0.009263158,0.009263158,0.009263158,0.009263158,0.009263158,0.009263158,0.009263158,0.009263158,0.009263158,0.009263158,0.009263158],[0.0088,0.0088,0.0088,0.0088,0.0088,0.0088,0.0088,0.0088,0.0088,0.0088,0.0088,0.0088,0.0088,0.0088,0.0088,0.0088,0.0088,0.0088,0.0088,0.0088],[0.009263158,0.009263158,0.009263158,0.009263158,0.009263158,0.009263158,0.009263158,0.009263158,0.009263158,0.009263158,0.009263158,0.009263158,0.009263158,0.009263158,0.009263158,0.009263158,0.009263158,0.009263158,0.009263158],[0.009263158,0.009263158,0.009263158,0.009263158,0.009263158,0.009263158,0.009263158,0.009263158,0.009263158,0.009263158,0.009263158,0.009263158,0.009263158,0.009263158,0.009263158,0.009263158,0.009263158,0.009263158,0.009263158],[0.009263158,0.009263158,0.009263158,0.009263158,0.009263158,0.009263158,0.009263158,0.009263158,0.009263158,0.009263158,0.009263158,0.009263158,0.009263158,0.009263158,0.009263158,0.009263158,0.009263158,0.009263158,0.009263158],[0.000526316,0.000526316,0.000526316,0.000526316,0.000526316,0.000526316,0.000526316,0.000526316,0.000526316,0.000526316,0.000526316,0.000526316,0.000526316,0.000526316,0.000526316,0.000526316,0.000526316,0.000526316,0.000526316],[0.002631579,0.002631579,0.002631579,0.002631579,0.002631579,0.002631579,0.002631579,0.002631579,0.002631579,0.002631579,0.002631579,0.002631579,0.002631579,0.002631579,0.002631579,0.002631579,0.002631579,0.002631579,0.002631579],[0.002631579,0.002631579,0.002631579,0.002631579,0.002631579,0.002631579,0.002631579,0.002631579,0.002631579,0.002631579,0.002631579,0.002631579,0.002631579,0.002631579,0.002631579,0.002631579,0.002631579,0.002631579,0.002631579],[0.000526316,0.000526316,0.000526316,0.000526316,0.000526316,0.000526316,0.000526316,0.000526316,0.000526316,0.000526316,0.000526316,0.000526316,0.000526316,0.000526316,0.000526316,0.000526316,0.000526316,0.000526316,0.000526316]]},"last_frame":{"1":0.029318311645523974,"2":0.42700904396579553,"3":0.37688522454965223,"4":0.15020723029697006,"5":0.015490874132011754,"6":0.0010618366714008208,"7":2.7224395495112634e-05,"8":2.5336797071787534e-07,"9":9.739540493370974e-10,"10":1.2256171365917514e-12},"settled":true,"doubted":0,"held_until":486528.0361111986},"tracker_simulated":true,"seen":{"label":"4","number":4,"time":1751486535.000359,"confidence":0.9893899894104239,"simulated":true},"leaf":null},"program":[[36.0,35.0,11.0,6.0],[38.0,36.0,4.0,10.1],[40.0,37.0,4.0,8.0],[42.0,37.0,4.0,10.0],[44.0,37.0,5.0,5.0],[47.0,38.0,7.5,9.0],[50.0,38.0,6.0,5.0],[54.0,39.0,6.0,10.0],[60.0,40.0,6.0,5.0],[65.0,41.0,5.0,18.0]],"running":true,"pending":{"id":"d0577fd3c65dcb8e","time":1751486530.000358,"who":"Li","why":[{"template":"Move on to stage {stage}.","values":{"stage":4}},{"template":"The {name} is {value}%; this stage ends at {goal}% or more.","values":{"name":"yellow share","value":95.0,"goal":80.0}},{"template":"The {name} is {value}%; this stage ends at {goal}% or more.","values":{"name":"weight loss","value":30.0,"goal":18.0}},{"template":"The leaf looks like stage {seen}.","values":{"seen":4}}],"entry":[3,"hold",5.0],"before":8.0},"borrowed":[[2,"hold",18.0]],"latest":{"dry_bulb":[40.0,1751486530.000346,null,40.0,1751486530.000346],"wet_bulb":[37.0,1751486530.000346,null,37.0,1751486530.000346],"humidity":[0.0,1751486530.000346,null,0.0,1751486530.000346],"dry_bulb_lower":[40.0,1751486530.000346,null,40.0,1751486530.000346],"wet_bulb_lower":[37.0,1751486530.000346,null,37.0,1751486530.000346],"humidity_lower":[0.0,1751486530.000346,null,0.0,1751486530.000346],"dry_setpoint":[40.0,1751486530.000346,null,40.0,1751486530.000346],"wet_setpoint":[37.0,1751486530.000346,null,37.0,1751486530.000346],"yellow_share":[95.0,1751486530.000326,null,95.0,1751486530.000326],"weight":[2800.0,1751486530.000326,null,2800.0,1751486530.000326],"weight_loss":[30.0,1751486530.000326,null,30.0,1751486530.000326]},"frame":{"digest":"c6a55dc37dcb5aba8ecba88b78033d00","time":1751486535.000359,"flags":[]},"folder_read_to":0.0}');
CREATE TABLE trend (
	barn TEXT NOT NULL, 
	slot BIGINT NOT NULL, 
	channels BIGINT NOT NULL, 
	data JSON NOT NULL, 
	PRIMARY KEY (barn, slot, channels)
)
 WITHOUT ROWID

;
INSERT INTO "trend" VALUES('a',2919090,290336617,'{"dry_bulb":38.0,"wet_bulb":36.0,"humidity":0.0,"dry_bulb_lower":38.0,"wet_bulb_lower":36.0,"humidity_lower":0.0,"dry_setpoint":38.0,"wet_setpoint":36.0,"@time":1751454010.000071,"@dry_bulb":38.0,"@wet_bulb":36.0}');
INSERT INTO "trend" VALUES('a',2919090,498990302,'{"wet_bulb":36.0,"humidity":0.0,"dry_bulb_lower":38.0,"wet_bulb_lower":36.0,"humidity_lower":0.0,"dry_setpoint":38.0,"wet_setpoint":36.0,"@time":1751454030.000156,"@dry_bulb":38.0,"@wet_bulb":36.0,"@dry":38.0,"@wet":36.0,"@stage":2}');
INSERT INTO "trend" VALUES('a',2919090,3589539403,'{"yellow_share":90.0,"weight":3000.0,"weight_loss":25.0,"@time":1751454130.000225,"@dry_bulb":38.0,"@wet_bulb":36.0,"@dry":38.0,"@wet":36.0,"@stage":2}');
INSERT INTO "trend" VALUES('a',2919144,290336617,'{"dry_bulb":40.0,"wet_bulb":37.0,"humidity":0.0,"dry_bulb_lower":40.0,"wet_bulb_lower":37.0,"humidity_lower":0.0,"dry_setpoint":40.0,"wet_setpoint":37.0,"@time":1751486530.000269,"@dry_bulb":40.0,"@wet_bulb":37.0,"@dry":40.0,"@wet":37.0,"@stage":3}');
INSERT INTO "trend" VALUES('a',2919144,3589539403,'{"yellow_share":95.0,"weight":2800.0,"weight_loss":30.0,"@time":1751486530.000326,"@dry_bulb":40.0,"@wet_bulb":37.0,"@dry":40.0,"@wet":37.0,"@stage":3}');
INSERT INTO "trend" VALUES('posted',2919072,3530679415,'{"dry_bulb":26.0,"wet_bulb":25.0,"weight_loss":0.0,"@time":1751443200.000021,"@dry_bulb":25.0,"@wet_bulb":24.0,"@dry":36.0,"@wet":35.0,"@stage":1}');
INSERT INTO "trend" VALUES('posted',2919078,3530679415,'{"dry_bulb":27.0,"wet_bulb":26.0,"weight_loss":0.5,"@time":1751446800.000026,"@dry_bulb":26.0,"@wet_bulb":25.0,"@dry":36.0,"@wet":35.0,"@stage":1}');
INSERT INTO "trend" VALUES('posted',2919084,3530679415,'{"dry_bulb":28.0,"wet_bulb":27.0,"weight_loss":1.0,"@time":1751450400.000031,"@dry_bulb":27.0,"@wet_bulb":26.0,"@dry":36.0,"@wet":35.0,"@stage":1}');
INSERT INTO "trend" VALUES('posted',2919090,1723948521,'{"yellow_share":51.9,"@time":1751454000.000036,"@dry_bulb":28.0,"@wet_bulb":27.0,"@dry":36.0,"@wet":35.0,"@stage":1}');
INSERT INTO "trend" VALUES('shed',2919090,290170554,'{"dry_bulb":25.0,"wet_bulb":23.5,"humidity":88.3,"@time":1751454000.000066,"@stage":1}');
CREATE TABLE writes (
	id TEXT NOT NULL, 
	barn TEXT NOT NULL, 
	time DOUBLE NOT NULL, 
	who TEXT NOT NULL, 
	why JSON NOT NULL, 
	stage INTEGER NOT NULL, 
	setting TEXT NOT NULL, 
	"before" DOUBLE NOT NULL, 
	value DOUBLE NOT NULL, 
	read_back DOUBLE, 
	status TEXT NOT NULL, 
	PRIMARY KEY (id)
);
INSERT INTO "writes" VALUES('bd0c26748592d1e9','a',1.7514541300002570152e+09,'Li','[{"template":"Move on to stage {stage}.","values":{"stage":3}},{"template":"The {name} is {value}%; this stage ends at {goal}% or more.","values":{"name":"yellow share","value":90.0,"goal":70.0}},{"template":"The {name} is {value}%; this stage ends at {goal}% or more.","values":{"name":"weight loss","value":25.0,"goal":11.0}}]',2,'hold',18.0,10.1,10.1,'confirmed');
INSERT INTO "writes" VALUES('d0577fd3c65dcb8e','a',1.75148653000035810474e+09,'Li','[{"template":"Move on to stage {stage}.","values":{"stage":4}},{"template":"The {name} is {value}%; this stage ends at {goal}% or more.","values":{"name":"yellow share","value":95.0,"goal":80.0}},{"template":"The {name} is {value}%; this stage ends at {goal}% or more.","values":{"name":"weight loss","value":30.0,"goal":18.0}},{"template":"The leaf looks like stage {seen}.","values":{"seen":4}}]',3,'hold',8.0,5.0,NULL,'pending');
CREATE INDEX alarms_by_barn ON alarms (barn, raised);
CREATE INDEX alarms_by_clearing ON alarms (cleared);
CREATE INDEX alarms_by_unsent ON alarms (unsent);
CREATE INDEX cures_by_barn ON cures (barn, started);
CREATE INDEX events_by_time ON events (barn, time);
CREATE INDEX frames_by_time ON frames (barn, time);
CREATE INDEX leaves_by_time ON leaves (barn, time);
CREATE UNIQUE INDEX readings_by_key ON readings (barn, "key") WHERE key != '';
CREATE INDEX writes_by_time ON writes (barn, time);
COMMIT;
